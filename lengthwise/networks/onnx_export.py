"""Writing a network as an ONNX graph with int8 weights."""

import shutil
from pathlib import Path

import onnx

from lengthwise.core.errors import LengthwiseError, UsageError, first_line
from lengthwise.core.scratch import explaining_full_disk, scratch_folder
from lengthwise.networks.onnx_int8 import quantise
from lengthwise.networks.onnx_tracing import Traceable

_MAX_INLINE_BYTES = 2**31 - 2**26  # an ONNX file holds 2 GiB, its graph included
_TOLERANCE = 0.01  # of the traced graph; rounding to int8 changes more


class NotTraceable(UsageError):
    """A model's graph can't be traced, or gives other answers than the model."""


def write_graph(network: Traceable, path: Path) -> None:
    """Write the network to `path`. Weights too large for one ONNX file go into a second file beside it."""
    with scratch_folder() as folder:
        try:
            with explaining_full_disk():
                network.trace(traced := folder / path.name, _TOLERANCE)
        except LengthwiseError:
            raise
        except Exception as error:
            raise NotTraceable(
                f"A {network.transformer.config.model_type} model can't be exported: {first_line(error)}. "
                "Use its folder as it is, with --half for speed."
            ) from error
        graph = onnx.load(traced)
    quantise(graph)
    if sum(len(tensor.raw_data) for tensor in graph.graph.initializer) <= _MAX_INLINE_BYTES:
        onnx.save(graph, path)
        return
    weights = path.with_name(f"{path.name}.data")
    onnx.save(graph, path, save_as_external_data=True, location=weights.name)
    shutil.copymode(path, weights)  # onnx lets only the owner read it
