"""Keeping the best fifth of gzipped JSON Lines shards on two cores, beside datatrove's fastText filter.

    pip install -c constraints.txt ".[benchmarks]"
    pip install fasttext-numpy2-wheel    # datatrove insists on this build
    python benchmarks/filtering.py DATA WORK

A document joins halves of two IMDB reviews, and has nested metadata. Both models learn IMDB's labels. Each
side is timed from the start of its process to its end. datatrove filters by a threshold, so it is given the
one that keeps a fifth.
"""

import gzip
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import common
import fasttext_accuracy as peer
import millions
import numpy as np
import pandas as pd

SHARDS, ROWS_A_SHARD = 8, 12_500


def write_shards(data: Path, folder: Path, rows: int) -> Path:
    texts, random = common.texts_of(data / "imdb/test.parquet"), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    for shard in range(SHARDS):
        pairs = random.integers(len(texts), size=(rows, 2)).tolist()
        if (path := folder / f"{shard}.jsonl.gz").exists():
            continue
        with gzip.open(path, "wt", 1, encoding="utf-8") as file:
            for number, (first, second) in enumerate(pairs):
                text = texts[first][: len(texts[first]) // 2] + texts[second][len(texts[second]) // 2 :]
                metadata = {"url": f"https://example.org/{first}/{second}", "words": text.count(" ")}
                file.write(json.dumps({"id": f"{shard}-{number}", "text": text, "metadata": metadata}) + "\n")
    return folder


def datatrove(shards: str, model: str, threshold: str, output: str) -> None:
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.filters import FastTextClassifierFilter
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import JsonlWriter

    keep = FastTextClassifierFilter(model, keep_labels=("1", float(threshold)), newline_replacement=" ")
    steps = [JsonlReader(shards), keep, JsonlWriter(output)]
    LocalPipelineExecutor(steps, tasks=SHARDS, workers=2, logging_dir=f"{output}/logs").run()


def theirs(data: Path, shards: Path, work: Path) -> dict[str, Any]:
    if not (model := work / "fasttext.bin").exists():
        rows = pd.read_parquet(data / "imdb/train.parquet")
        lines = (
            f"{peer.PREFIX}{label} {text}\n" for text, label in zip(rows["text"], rows["label"], strict=True)
        )
        (work / "imdb.txt").write_text("".join(lines), encoding="utf-8")
        peer.train(work / "imdb.txt", classes=2).save_model(str(model))
    sample = pd.read_json(shards / "0.jsonl.gz", lines=True, nrows=5000)["text"].tolist()
    labels, scores = peer.fasttext.load_model(str(model)).predict(sample, k=-1)
    positive = [row[names.index(f"{peer.PREFIX}1")] for names, row in zip(labels, scores, strict=True)]
    shutil.rmtree(output := work / "datatrove", ignore_errors=True)
    words = [sys.executable, __file__, "datatrove", shards, model, np.quantile(positive, 0.8), output]
    started = time.perf_counter()
    subprocess.run(list(map(str, words)), check=True, capture_output=True)
    seconds = time.perf_counter() - started
    kept = sum(gzip.decompress(path.read_bytes()).count(b"\n") for path in output.glob("*.gz"))
    return {"seconds": round(seconds, 1), "rows_kept": kept}


def ours(shards: Path, work: Path) -> dict[str, Any]:
    words = "predict", work / "model", shards, "-o", work / "kept", "--keep-top", 0.2, "--by", 1, "--mirror"
    run = millions.measured(*words, "--overwrite")
    result = run.pop("result")
    return run | {"rows_kept": result["rows"], "engine": result["engine"]}


def compared(data: Path, work: Path) -> dict[str, Any]:
    common.once(work / "train.json", "train", data / "imdb/train.parquet", "-o", work / "model", "--linear")
    figures = {}
    for rows in (ROWS_A_SHARD, 10 * ROWS_A_SHARD):
        shards = write_shards(data, work / f"shards-{rows}", rows)
        found = {"lengthwise": ours(shards, work), "datatrove": theirs(data, shards, work)}
        ratio = found["datatrove"]["seconds"] / found["lengthwise"]["seconds"]
        figures[str(SHARDS * rows)] = found | {"times_as_fast": round(ratio, 2)}
        print(figures, flush=True)
    return figures


if __name__ == "__main__":
    if sys.argv[1:2] == ["datatrove"]:
        datatrove(*sys.argv[2:])
    else:
        common.run_experiments(__doc__, {"filtering": compared})
