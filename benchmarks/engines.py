"""Whole commands on each engine, in turn: 200 rows, and larger jobs on Ray beside another checkout's."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from common import BERT_TINY, arguments, command, row_slice, save


def seconds(words: list[object], checkout: Path | None, folder: str) -> float:
    environment = os.environ | ({"PYTHONPATH": str(checkout.resolve())} if checkout else {})
    started = time.perf_counter()
    subprocess.run(command(*words, "--quiet"), check=True, capture_output=True, env=environment, cwd=folder)
    return time.perf_counter() - started


def in_turn(ways: dict[str, tuple[list[object], Path | None]], rounds: int, folder: str) -> dict:
    times = [{name: seconds(*way, folder) for name, way in ways.items()} for _ in range(rounds)]
    first, second = (median(own[name] for own in times) for name in ways)
    print(found := dict(zip(ways, (first, second), strict=True)) | {"ratio": first / second, "rounds": times})
    return found


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--against", type=Path, help="a checkout from before --engine, which always took Ray")
    given = parser.parse_args()
    reviews, ray = given.data.resolve() / "amazon/train.parquet", ["--engine", "ray"]
    with tempfile.TemporaryDirectory() as folder:
        few, some = (row_slice(reviews, 0, rows, Path(folder)) for rows in (200, 3000))
        writing = ["-o", "out", "--overwrite"]
        if given.against is None:
            jobs = {"shorten": ["shorten", few, *writing], "audit": ["audit", few]}
            seconds(jobs["shorten"], None, folder)  # the model is fetched, and in the system's cache
            ways = {name: {"auto": (own, None), "ray": ([*own, *ray], None)} for name, own in jobs.items()}
            save("engines", {name: in_turn(own, 3, folder) for name, own in ways.items()})
            return
        jobs = {
            "shorten": ["shorten", reviews, *writing],
            "audit": ["audit", reviews],
            "train": ["train", some, "-o", "model", "--overwrite", "--model", BERT_TINY, "--epochs", 1],
        }
        ways = {
            name: {"now": ([*own, *ray], None), "before": (own, given.against)} for name, own in jobs.items()
        }
        save("ray_against_release", {name: in_turn(own, 2, folder) for name, own in ways.items()})


if __name__ == "__main__":
    main()
