"""Shortening beside the first release's, in turn: on one core, at Ray's start, and on Ray at scale."""

from pathlib import Path
from statistics import median
from typing import Any

from common import CHECKOUT, one_core_rate, released, run_experiments
from scale import ROWS, tiled, watched

SAMPLES = {"amazon": 9000, "imdb": 3000}


def in_turn(work: Path, rounds: int, measure: Any) -> dict[str, list[Any]]:
    checkouts = {"now": CHECKOUT, "released": released(work)}
    found = [{name: measure(checkout) for name, checkout in checkouts.items()} for _ in range(rounds)]
    return {name: [own[name] for own in found] for name in checkouts}


def shortener(data: Path, work: Path) -> dict[str, Any]:
    def rates(corpus: str, rows: int) -> dict[str, Any]:
        found = in_turn(work, 3, lambda own: one_core_rate(data / corpus / "test.parquet", rows, own))
        return {"tokens_per_second": found, "times_as_fast": median(found["now"]) / median(found["released"])}

    return {corpus: rates(corpus, rows) for corpus, rows in SAMPLES.items()}


def on_ray(rows: int, rounds: int, data: Path, work: Path) -> dict[str, Any]:
    def run(checkout: Path) -> dict[str, Any]:
        words = [tiled(data, rows, work), "-o", work / "short.parquet", "--overwrite"]
        return watched("shorten", *words, checkout=checkout)

    found = in_turn(work, rounds, run)
    now, before = (median(own["seconds"] for own in runs) for runs in found.values())
    return found | {"of_released_time": now / before}


def at_scale(data: Path, work: Path) -> dict[str, Any]:
    def one_core() -> float:
        return one_core_rate(data / "amazon/train.parquet", 15_000)

    before, found = one_core(), on_ray(ROWS["tenth"], 1, data, work)
    return found | {"one_core_tokens_per_second": [before, one_core()]}  # the machine's speed drifts


if __name__ == "__main__":
    run_experiments(
        __doc__,
        {
            "release_shortener": shortener,
            "release_start_up": lambda data, work: on_ray(ROWS["start_up"], 2, data, work),
            "release_scale": at_scale,
        },
    )
