"""`shorten` and `audit` over 3.6M reviews in one JSON Lines file, beside a tenth of them: time and memory."""

import json
import os
import subprocess
import time
import uuid
from itertools import cycle, islice
from pathlib import Path

from common import command, one_core_rate, proportional_bytes, run_experiments

ROWS = 3_600_000
START_UP_ROWS = 200
OBJECT_STORE_BYTES = 256 * 2**20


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


def watched(*words: object) -> dict:
    environment = os.environ | {"RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(OBJECT_STORE_BYTES)}
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(command(*words), stdout=subprocess.PIPE, env=environment) as job:
        while True:
            try:
                result = json.loads(job.communicate(timeout=3)[0])
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, proportional_bytes(job.pid))
    kept = {name: result[name] for name in ("rows", "tokens_in", "overlap", "verdict") if name in result}
    return kept | {"seconds": time.perf_counter() - started, "peak_pss_gb": peak / 1e9}


def measured(data: Path, work: Path, rows: int) -> dict:
    path = tiled(data, rows, work)
    return {
        "rows": rows,
        "file_gb": path.stat().st_size / 1e9,
        "shorten": watched("shorten", path, "-o", work / "short.parquet", "--overwrite"),
        "audit": watched("audit", path),
    }


def start_up(data: Path, work: Path) -> dict:
    one_core = one_core_rate(data / "amazon/train.parquet", 15_000)
    return measured(data, work, START_UP_ROWS) | {"one_core_tokens_per_second": one_core}


if __name__ == "__main__":
    experiments = {
        "scale_start_up": start_up,
        "scale_tenth": lambda data, work: measured(data, work, ROWS // 10),
        "scale_whole": lambda data, work: measured(data, work, ROWS),
    }
    run_experiments(__doc__, experiments)
