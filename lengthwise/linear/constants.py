"""How a feature and its count are packed into 32 bits. Stored models depend on these values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]  # of float32, which NumPy's annotations lose in arithmetic

VECTOR_FLOATS = 8  # a line of weights is padded to a multiple of this, in memory

FEATURE_BITS = 24
FEATURE = (1 << FEATURE_BITS) - 1  # the mask that leaves out a feature's count
# The sublinear term frequency 1 + log(count), indexed by count. Higher counts get the last value.
COUNT_VALUES = (1 + np.log(np.arange(64).clip(1))).astype(np.float32)
