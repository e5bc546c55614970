"""The linear model's speed against fastText's, each measured in the same run.

    pip install -c constraints.txt ".[benchmarks]"
    python benchmarks/against_fasttext.py DATA WORK [--only imdb predict predict_each 360000 ...]

fastText gets word pairs and 5 epochs. Only its training call is timed: not its start, normalising its text,
or saving its model. Ours is the whole command, with its compiled code cached. The two corpora named by a
number are `millions.py`'s, and both sides get two cores for them. Otherwise both get one. Figures are merged
into benchmarks/results/against_fasttext.json.
"""

import json
import os
import statistics
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import common
import fasttext_accuracy as peer
import millions
from common import median_seconds
from linear_accuracy import CORPORA, has_several_labels, read

CORES = sorted(os.sched_getaffinity(0))
SHORT_TEXT = "The acting was superb, but the plot was thin."


def use_cores(count: int) -> None:
    os.sched_setaffinity(0, CORES[-count:])
    os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = str(count)


def train_ours(source: Path, model: Path) -> dict[str, float]:
    started = time.perf_counter()
    words = common.command("train", source, "--linear", "-o", model, "--overwrite", "--quiet")
    process = subprocess.Popen(words, stdout=subprocess.PIPE)
    peak_bytes = 0  # the peak that `wait4` gives includes this process's memory
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(OSError, StopIteration):  # it has just ended
            peak_bytes = common.peak_resident_bytes(process.pid)
        time.sleep(0.05)
    usage = ended[2]
    assert json.load(process.stdout)["engine"] == "local", "these figures would leave out Ray's workers"
    return {
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "seconds": time.perf_counter() - started,
        "peak_gb": peak_bytes / 1e9,
    }


def train_fasttext(path: Path, classes: int, threads: int) -> tuple[Any, dict[str, float]]:
    started, cpu = time.perf_counter(), time.process_time()
    model = peer.train(path, classes, threads)
    return model, {"cpu_seconds": time.process_time() - cpu, "seconds": time.perf_counter() - started}


def compared(ours: list[dict[str, float]], theirs: list[dict[str, float]]) -> dict[str, Any]:
    """Give each side's medians, and the ratio of their CPU times."""
    ours_median, their_median = (
        {name: round(statistics.median(run[name] for run in runs), 2) for name in runs[0]}
        for runs in (ours, theirs)
    )
    ratio = round(ours_median["cpu_seconds"] / their_median["cpu_seconds"], 2)
    return {"runs": len(ours), "ours": ours_median, "fasttext": their_median, "cpu_time_ratio": ratio}


def training(corpus: str, runs: int, data: Path, work: Path) -> dict[str, Any]:
    use_cores(1)
    rows, test = read(data, corpus)
    path, ours, theirs = peer.write_training_file(rows, work / f"{corpus}.txt"), [], []
    for _ in range(runs):
        ours.append(train_ours(data / corpus / "train.parquet", work / corpus))
        model, cost = train_fasttext(path, peer.class_count(rows), threads=1)
        theirs.append(cost)
    figures = compared(ours, theirs)
    judged = common.lengthwise("evaluate", work / corpus, data / corpus / "test.parquet", "--quiet")
    figures["ours"] |= {name: round(100 * judged[name], 2) for name in ("accuracy", "macro_f1")}
    figures["fasttext"] |= {name: peer.scores(model, test)[name] for name in ("accuracy", "macro_f1")}
    return {"rows": len(rows)} | figures


def predicting(data: Path, work: Path) -> dict[str, Any]:
    use_cores(1)
    from lengthwise import Classifier

    rows, test = read(data, "imdb")
    ours = Classifier(linear=True).fit(rows["text"], rows["label"])
    theirs = peer.train(peer.write_training_file(rows, work / "imdb.txt"), classes=2)
    texts, lines, short_line = test["text"].tolist(), peer.lines_of(test), peer.normalised(SHORT_TEXT)
    whole = median_seconds(partial(ours.predict, texts), partial(theirs.predict, lines), repeats=1)
    one = median_seconds(
        partial(ours.predict, [SHORT_TEXT]), partial(theirs.predict, short_line), repeats=3000
    )
    return {
        "rows_a_second": {"ours": round(len(texts) / whole[0]), "fasttext": round(len(texts) / whole[1])},
        "rate_ratio": round(whole[1] / whole[0], 2),
        "one_text_microseconds": {"ours": round(1e6 * one[0], 1), "fasttext": round(1e6 * one[1], 1)},
        "one_text_time_ratio": round(one[0] / one[1], 2),
    }


def predicting_each_corpus(data: Path, work: Path) -> dict[str, Any]:
    """fastText gets its texts normalised beforehand. One epoch will do, since more don't change its speed."""
    use_cores(1)
    from lengthwise import Classifier

    figures = {}
    for corpus in CORPORA:
        rows, test = read(data, corpus)
        labels = rows["label"].map(list) if has_several_labels(rows) else rows["label"]
        ours = Classifier(linear=True, quiet=True).fit(rows["text"], labels, rows.get("pair"))
        path = peer.write_training_file(rows, work / "rows.txt")
        theirs = peer.train(path, peer.class_count(rows), threads=12, epoch=1)  # one thread can end in NaN
        sides = [test[side].tolist() for side in ("text", "pair") if side in test]
        seconds = median_seconds(
            partial(ours.predict, *sides), partial(theirs.predict, peer.lines_of(test)), repeats=1
        )
        figures[corpus] = {
            "rows_a_second": {
                "ours": round(len(test) / seconds[0]),
                "fasttext": round(len(test) / seconds[1]),
            },
            "rate_ratio": round(seconds[1] / seconds[0], 2),
        }
        print(corpus, figures[corpus], flush=True)
    return figures


def many_reviews(rows: int, data: Path, work: Path) -> dict[str, Any]:
    use_cores(2)
    source, path = millions.corpus(data, work, rows), work / f"reviews-{rows}.txt"
    with path.open("w", encoding="utf-8") as file:
        for table in millions.joined_halves(data, rows, peer.normalised):
            lines = zip(table["label"].to_pylist(), table["text"].to_pylist(), strict=True)
            file.writelines(f"{peer.PREFIX}{label} {text}\n" for label, text in lines)
    ours = train_ours(source, work / f"reviews-{rows}")
    _, theirs = train_fasttext(path, classes=2, threads=2)
    path.unlink()
    return {"rows": rows} | compared([ours], [theirs])


EXPERIMENTS = {
    "imdb": partial(training, "imdb", 3),
    "arxiv_large": partial(training, "arxiv_large", 1),
    "predict": predicting,
    "predict_each": predicting_each_corpus,
    "360000": partial(many_reviews, 360_000),
    "3600000": partial(many_reviews, 3_600_000),
}


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("work", type=Path, help="a folder for models and made corpora")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    train_ours(common.row_slice(given.data / "imdb/train.parquet", 0, 300, given.work), given.work / "warm")
    for name in given.only:
        figures = EXPERIMENTS[name](given.data, given.work) | {"machine": common.machine()}
        print(name, figures, flush=True)
        path = common.RESULTS / "against_fasttext.json"
        results = (json.loads(path.read_text()) if path.exists() else {}) | {name: figures}
        path.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
