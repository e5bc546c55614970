"""`shorten` and `audit` over 3.6M reviews in one JSON Lines file, beside a tenth of them: time and memory."""

import json
import subprocess
import time
import uuid
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from common import CHECKOUT, command, environment_for, one_core_rate, proportional_bytes, run_experiments

ROWS = {"start_up": 200, "tenth": 360_000, "whole": 3_600_000}
OBJECT_STORE_BYTES = 256 * 2**20
SAMPLE_SECONDS = 5  # reading the memory maps takes processor time from the job


def tiled(data: Path, rows: int, work: Path) -> Path:
    """The Amazon sample over and over, with an id and a title to carry along."""
    import pyarrow.parquet as pq

    path = work / f"amazon-{rows}.jsonl"
    if not path.exists():
        work.mkdir(parents=True, exist_ok=True)
        sample = [
            row
            for part in ("train", "test")
            for row in pq.read_table(data / f"amazon/{part}.parquet").to_pylist()
        ]
        rests = [json.dumps({"title": row["text"][:60]} | row)[1:] for row in sample]
        with (draft := path.with_suffix(".draft")).open("w") as file:
            for number, rest in enumerate(islice(cycle(rests), rows)):
                file.write(f'{{"id": "{uuid.UUID(int=number)}", {rest}\n')
        draft.rename(path)
    return path


def watched(name: str, path: Path, *options: object, checkout: Path = CHECKOUT) -> dict:
    store = {"RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(OBJECT_STORE_BYTES)}
    words = command(
        name, path, *options, *["--engine", "ray"] * (checkout == CHECKOUT)
    )  # the release lacks it
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=environment_for(checkout) | store) as job:
        while True:
            try:
                result = json.loads(job.communicate(timeout=SAMPLE_SECONDS)[0])
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, proportional_bytes(job.pid))
    kept = {key: result[key] for key in ("rows", "tokens_in", "overlap", "verdict") if key in result}
    seconds = time.perf_counter() - started
    return kept | {"file_gb": path.stat().st_size / 1e9, "seconds": seconds, "peak_pss_gb": peak / 1e9}


def shorten(rows: int, data: Path, work: Path) -> dict:
    path, one_core = tiled(data, rows, work), partial(one_core_rate, data / "amazon/train.parquet", 15_000)
    before = one_core()
    found = watched("shorten", path, "-o", work / "short.parquet", "--overwrite")
    return found | {"one_core_tokens_per_second": [before, one_core()]}  # the machine's speed drifts


def audit(rows: int, data: Path, work: Path) -> dict:
    return watched("audit", tiled(data, rows, work))


if __name__ == "__main__":
    experiments = {
        f"scale_{job.__name__}_{size}": partial(job, rows)
        for job in (shorten, audit)
        for size, rows in ROWS.items()
    }
    run_experiments(__doc__, experiments)
