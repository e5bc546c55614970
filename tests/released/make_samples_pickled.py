"""Adds one pickle to the samples of release 5515b55 or 9db24a5, with that release's own code.

PYTHONPATH=RELEASE:tests python tests/released/make_samples_pickled.py SCRATCH
"""

import os
import pickle
import sys
from pathlib import Path

from released import stored, stored_9db24a5

import lengthwise

scratch = Path(sys.argv[1]).resolve()
is_first_release = not hasattr(lengthwise.Shortener, "get_params")
home = stored.HERE if is_first_release else stored_9db24a5.HOME
stored.copy_samples(scratch, home)
os.chdir(scratch)
if is_first_release:
    name, value = "guided", lengthwise.Shortener.load("guided")
else:
    name, value = "explanations", lengthwise.Classifier.load("linear").explain(stored_9db24a5.TEXTS)
# A path of the same length that means the working directory leaves the pickle's framing whole.
folder = os.fsencode(scratch)
pickled = pickle.dumps(value).replace(folder, b".".ljust(len(folder), b"/"))
(home / "samples" / f"{name}.pickle").write_bytes(pickled)
