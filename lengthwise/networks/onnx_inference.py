"""An exported network in ONNX Runtime, which needs neither torch nor transformers."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lengthwise.networks.inputs import Sequences
from lengthwise.networks.model_files import opening

GRAPH_FILE = "model.onnx"
RUNTIME_OPS = "com.microsoft"  # the domain of ONNX Runtime's own operators

_BATCH_TOKENS = 768
_WIDTH_STEP = 8


class ExportedNetwork:
    def __init__(self, graph: Path | bytes, limit: int) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # in case the caller imported it before lengthwise
        options = onnxruntime.SessionOptions()
        threads = os.environ.get("OMP_NUM_THREADS", "")  # a worker's share of its node
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
        options.log_severity_level = 3
        # Idle threads would otherwise spin, and take the cores from the work between two calls.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        with opening(str(graph.parent) if isinstance(graph, Path) else GRAPH_FILE):
            self.session = onnxruntime.InferenceSession(
                graph,
                options,
                ["CPUExecutionProvider"],
                disabled_optimizers=["SkipLayerNormFusion"],  # slower than the steps that it joins
            )
        self.limit = limit

    def logits(self, sequences: Sequences) -> NDArray[np.float32]:
        """Return the logits of each sequence.

        A batch holds sequences of one length. If the graph takes a mask, they are first padded according to
        their own length, since padding affects rounding and a result must not depend on its batch.
        """
        names = [argument.name for argument in self.session.get_inputs()]
        step = _WIDTH_STEP if "attention_mask" in names else 1
        widths = np.minimum(-(-sequences.lengths // step) * step, np.maximum(self.limit, sequences.lengths))
        indices, outputs = [], []
        for width in np.unique(widths):
            alike = np.flatnonzero(widths == width)
            size = max(1, _BATCH_TOKENS // width)
            for rows in np.split(alike, range(size, len(alike), size)):
                ids, types, mask, _ = sequences.padded(rows, 0, width)
                arrays = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": types}
                outputs.append(self.session.run(None, {name: arrays[name] for name in names})[0])
                indices.append(rows)
        return np.concatenate(outputs)[np.argsort(np.concatenate(indices))]
