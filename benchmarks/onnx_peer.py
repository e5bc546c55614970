"""sentence-transformers' ONNX back end with its own int8 model, for `embeddings_speed.py` to time.

It needs older libraries than lengthwise does, so it runs in a process of its own. For each line of input, a
JSON list of texts, it embeds them and prints the CPU seconds.
"""

import json
import os
import sys
import time
from contextlib import redirect_stdout

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def main(name: str, folder: str) -> None:
    import onnxruntime
    from sentence_transformers import SentenceTransformer, export_dynamic_quantized_onnx_model

    with redirect_stdout(sys.stderr):
        (exact := SentenceTransformer(name, backend="onnx", model_kwargs={"export": True})).save(folder)
        export_dynamic_quantized_onnx_model(exact, "avx512_vnni", folder, file_suffix="int8")
        (one_thread := onnxruntime.SessionOptions()).intra_op_num_threads = 1
        options = {"file_name": "onnx/model_int8.onnx", "session_options": one_thread}
        model = SentenceTransformer(folder, backend="onnx", model_kwargs=options)
    for line in sys.stdin:
        texts, started = json.loads(line), time.process_time()
        model.encode(texts)
        print(time.process_time() - started, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
