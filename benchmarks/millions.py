"""3.6 million reviews through `audit`, `shorten`, `train --cascade` and `predict`, on Ray.

    python benchmarks/millions.py DATA WORK [--rows 3600000] [--only audit shorten train predict]

Each row joins the first half of an Amazon review to the second half of another with the same label. The rows
are distinct, but their halves recur, so accuracy on them means little. A step's time runs from the start of
its command to its end, and its memory is that of all its processes. Each step is merged into
benchmarks/results/millions.json when it ends. A rerun skips the steps that are there unless --only names
them, and an interrupted command continues from its saved work.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import common
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

FULL_SIZE, GROUP_ROWS = 3_600_000, 20_000
STEPS = ("audit", "shorten", "train", "predict")


def joined_halves(data: Path, rows: int, respell: Callable[[str], str] = str) -> Iterator[pa.Table]:
    """Fewer rows are the first of more. `respell` is applied to each half."""
    reviews = pq.read_table(data / "amazon/train.parquet")
    words, labels = [text.split() for text in reviews["text"].to_pylist()], reviews["label"].to_numpy()
    halves = (
        [" ".join(each[: len(each) // 2]) for each in words],
        [" ".join(each[len(each) // 2 :]) for each in words],
    )
    # Only reviews whose halves are like no others' are used, so that different pairs are different texts.
    usable = np.intersect1d(*(np.unique(np.array(side, object), return_index=True)[1] for side in halves))
    random, pairs = np.random.default_rng(0), []
    for label in np.unique(labels):
        members = usable[labels[usable] == label]
        chosen = random.choice(len(members) ** 2, max(rows, FULL_SIZE), replace=False)
        pairs.append(members[np.stack(np.divmod(chosen, len(members)), axis=1)])
    firsts, seconds = (pa.array(map(respell, side), pa.string()) for side in halves)
    shuffled = random.permutation(np.concatenate(pairs))[:rows]
    for first, second in (group.T for group in np.split(shuffled, range(GROUP_ROWS, rows, GROUP_ROWS))):
        texts = pc.binary_join_element_wise(firsts.take(first), seconds.take(second), " ")
        yield pa.table({"text": texts, "label": labels[first]})


def corpus(data: Path, work: Path, rows: int) -> Path:
    if not (path := work / f"reviews-{rows}.parquet").exists():
        schema = pa.schema({"text": pa.string(), "label": pa.int64()})
        with pq.ParquetWriter(draft := path.with_suffix(".draft"), schema) as writer:
            for table in joined_halves(data, rows):
                writer.write_table(table.cast(schema))
        draft.rename(path)
    return path


def measured(*words: object) -> dict[str, Any]:
    """Run a command, and look at its processes every second."""
    started, peak_bytes, cpu_seconds = time.perf_counter(), 0, {}
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen(common.command(*words), stdout=output)
        while process.poll() is None:
            peak_bytes = max(peak_bytes, common.proportional_bytes(process.pid))
            with suppress(psutil.Error):
                for member in [process, *process.children(recursive=True)]:
                    with suppress(psutil.Error):
                        cpu_seconds[member] = sum(member.cpu_times()[:2])
            with suppress(psutil.TimeoutExpired):
                process.wait(1)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        output.seek(0)
        result = json.load(output)
    return {
        "seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(sum(cpu_seconds.values())),
        "peak_gb": round(peak_bytes / 1e9, 2),
        "result": result,
    }


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("work", type=Path, help="a folder for the corpus, the model and the outputs")
    parser.add_argument("--rows", type=int, default=FULL_SIZE)
    parser.add_argument("--only", nargs="+", choices=STEPS)
    given = parser.parse_args()
    data, rows = given.data.resolve(), given.rows
    given.work.mkdir(parents=True, exist_ok=True)
    os.chdir(given.work)  # so that the results name no folder of this machine
    source, model = corpus(data, Path(), rows), f"cascade-{rows}"
    commands = {
        "audit": ["audit", source],
        "shorten": ["shorten", source, "-o", f"short-{rows}.parquet"],
        "train": ["train", source, "-o", model, "--cascade", "--model", common.BERT_TINY],
        "predict": ["predict", model, source, "-o", f"predictions-{rows}.parquet"],
    }
    path = common.RESULTS / ("millions.json" if rows == FULL_SIZE else f"millions_{rows}.json")
    results = json.loads(path.read_text()) if path.exists() else {"rows": rows}
    for step in given.only or [step for step in STEPS if step not in results]:
        words = [*map(str, commands[step]), "--engine", "ray"]
        if "-o" in words and Path(words[words.index("-o") + 1]).exists():
            words.append("--overwrite")
        results[step] = {"command": " ".join(["lengthwise", *words])} | measured(*words)
        common.save(path.stem, results)


if __name__ == "__main__":
    main()
