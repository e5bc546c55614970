"""Whole commands on 200 rows, on each engine in turn."""

import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from common import arguments, command, row_slice, save

ROUNDS = 3


def seconds(words: list[object]) -> float:
    started = time.perf_counter()
    subprocess.run(command(*words, "--quiet"), check=True, capture_output=True)
    return time.perf_counter() - started


def in_turn(words: list[object]) -> dict:
    times = [{"auto": seconds(words), "ray": seconds([*words, "--engine", "ray"])} for _ in range(ROUNDS)]
    found = {name: median(turn[name] for turn in times) for name in times[0]}
    return found | {"ratio": found["auto"] / found["ray"], "rounds": times}


def main() -> None:
    reviews = arguments(__doc__).parse_args().data / "amazon/train.parquet"
    with tempfile.TemporaryDirectory() as folder:
        few = row_slice(reviews, 0, 200, Path(folder))
        jobs = {"shorten": ["shorten", few, "-o", f"{folder}/out", "--overwrite"], "audit": ["audit", few]}
        seconds(jobs["shorten"])  # the model is fetched, and in the system's cache
        save("engines", {name: in_turn(words) for name, words in jobs.items()})


if __name__ == "__main__":
    main()
