"""`label` beside BARGAIN, and with a real network, with no teacher, and on millions of rows.

    pip install -c constraints.txt ".[benchmarks]"
    python benchmarks/labelling.py DATA WORK [--only label_banking77 label_imdb label_llm label_curve ...]

BARGAIN proves the same kind of bound for a fixed student. It gets our student, fitted on random rows, in the
sample size that turns out best for it. The rows of that sample count as agreed.
"""

import resource
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import common
import millions
import numpy as np
import pandas as pd

import lengthwise

SEEDS, AGREEMENT = (0, 1, 2), 0.95
SAMPLE_SHARES = (0.05, 0.1, 0.2, 0.3)  # of the rows, that BARGAIN's student learns from
NETWORK = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def corpus(data: Path, name: str) -> tuple[pd.DataFrame, str]:
    """Return the rows with the teacher's label, which is the same for copies of a text, and the stages."""
    if name == "llm":
        rows = pd.read_parquet(data / "banking77/test_with_llm.parquet")
        rows = rows.assign(label=rows["llm_label"])
    else:
        rows = pd.concat([pd.read_parquet(data / name / f"{part}.parquet") for part in ("train", "test")])
    rows = rows.assign(label=rows.groupby("text")["label"].transform("first")).reset_index(drop=True)
    return rows[["text", "label"]], "linear" if name == "imdb" else "linear,embeddings"


def ours(rows: pd.DataFrame, stages: str, seed: int, agreement: float = AGREEMENT) -> dict[str, Any]:
    answers, asked = dict(zip(rows["text"], rows["label"], strict=True)), []

    def teacher(texts: list[str]) -> list[Any]:
        asked.extend(texts)
        return [answers[text] for text in texts]

    options = {"stages": stages, "seed": seed, "agreement": agreement, "engine": "local", "quiet": True}
    started = time.process_time()
    labelled = lengthwise.label(
        rows[["text"]], labels=sorted(set(answers.values())), teacher=teacher, **options
    )
    return {
        "share_asked": len(asked) / len(rows),
        "proved": labelled.attrs["lengthwise.label"]["agreement"],
        "agreement": (labelled["prediction"] == rows["label"]).mean(),
        "cpu_seconds": round(time.process_time() - started),
    }


def random_student(rows: pd.DataFrame, stages: str, share: float, seed: int) -> pd.DataFrame:
    """Return the rows that the student did not learn from, with its prediction and score."""
    sample = rows.sample(frac=share, random_state=seed)
    budget = 1 if "," in stages else None
    options = {
        "stages": stages,
        "budget": budget,
        "metric": "accuracy",
        "class_weight": "none",
        "quiet": True,
    }
    model, others = (
        lengthwise.Classifier(**options).fit(sample["text"], sample["label"]),
        rows.drop(sample.index),
    )
    probabilities = model.predict_proba(others["text"])
    return others.assign(
        prediction=model.classes_[probabilities.argmax(axis=1)], score=probabilities.max(axis=1)
    )


def bargain(others: pd.DataFrame, rows: int, seed: int, agreement: float = AGREEMENT) -> dict[str, Any]:
    from BARGAIN import BARGAIN_A, Oracle, Proxy

    labels, predictions = (others[name].astype(str).tolist() for name in ("label", "prediction"))
    scores = others["score"].tolist()

    class Student(Proxy):
        def proxy_func(self, row: int) -> tuple[str, float]:
            return predictions[row], scores[row]

    class Teacher(Oracle):
        def oracle_func(self, row: int, prediction: str) -> tuple[bool, str]:
            return labels[row] == prediction, labels[row]

    target = 1 - (1 - agreement) * rows / len(others)
    cascade = BARGAIN_A(
        Student(False, 1), Teacher(False, 1), target=target, delta=0.05, verbose=False, seed=seed
    )
    answers, was_asked = cascade.process(list(range(len(others))), return_oracle_usage=True)
    return {
        "share_asked": (rows - len(others) + sum(was_asked)) / rows,
        "agreement": 1 - (np.array(answers) != labels).sum() / rows,
    }


def with_mean(runs: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: fmean(run[name] for run in runs) for name in runs[0]} | {"seeds": runs}


def beside_bargain(name: str, data: Path, work: Path) -> dict[str, Any]:
    rows, stages = corpus(data, name)
    theirs = {
        share: with_mean(
            [bargain(random_student(rows, stages, share, seed), len(rows), seed) for seed in SEEDS]
        )
        for share in SAMPLE_SHARES
    }
    best = min(theirs, key=lambda share: theirs[share]["share_asked"])
    return {
        "rows": len(rows),
        "stages": stages,
        "lengthwise": with_mean([ours(rows, stages, seed) for seed in SEEDS]),
        "bargain": {"sample_share": best, **theirs[best]},
        "bargain_by_sample_share": {share: each["share_asked"] for share, each in theirs.items()},
    }


def curve(data: Path, work: Path) -> dict[str, Any]:
    """Banking77 at several targets, with one seed. Random sampling proves nothing, and is only measured."""
    (rows, stages), targets = corpus(data, "banking77"), (0.85, 0.9, 0.95, 0.98)
    students = {share: random_student(rows, stages, share, 0) for share in (*SAMPLE_SHARES, 0.45, 0.6)}
    return {
        "lengthwise": {target: ours(rows, stages, 0, target) for target in targets},
        "bargain": {
            target: min(
                (bargain(others, len(rows), 0, target) for others in students.values()),
                key=lambda found: found["share_asked"],
            )
            for target in targets
        },
        "random": {
            share: 1 - (others["prediction"] != others["label"]).sum() / len(rows)
            for share, others in students.items()
        },
    }


def network_teacher(data: Path, work: Path) -> dict[str, Any]:
    """Each command is timed from its start to its end, in one process."""
    source, both = data / "amazon/test.parquet", ["--overwrite", "--engine", "local"]
    commands = {
        "label": [
            "label",
            source,
            "-o",
            work / "labelled.parquet",
            "--teacher",
            NETWORK,
            "--stages",
            "linear",
        ],
        "every_row": ["predict", NETWORK, source, "-o", work / "every-row.parquet"],
    }
    runs = {}
    for name, words in commands.items():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        result = common.lengthwise(*words, *both)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        runs[name] = {"cpu_seconds": round(sum(after[:2]) - sum(before[:2]))}
        runs[name] |= {key: result[key] for key in ("rows", "calls", "agreement") if key in result}
    assert runs["label"]["calls"], "the answers were reused: give an empty folder"
    labelled, every_row = (pd.read_parquet(work / f"{name}.parquet") for name in ("labelled", "every-row"))
    return {
        "teacher": NETWORK,
        **runs,
        "agreement": (labelled["prediction"] == every_row["prediction"]).mean(),
    }


def names_alone(data: Path, work: Path) -> dict[str, Any]:
    """The test rows are labelled by themselves, and together with the training rows' texts."""
    train, test = (pd.read_parquet(data / f"banking77/{part}.parquet") for part in ("train", "test"))
    figures = {}
    for name, rows in {"test_rows_alone": test, "with_training_texts": pd.concat([test, train])}.items():
        labelled = lengthwise.label(rows[["text"]], labels=sorted(set(test["label"])), quiet=True)
        figures[name] = (labelled["prediction"].to_numpy()[: len(test)] == test["label"].to_numpy()).mean()
    return figures


def many_rows(data: Path, work: Path) -> dict[str, Any]:
    """The teacher is a linear model of the real reviews, so it takes next to no time."""
    work.mkdir(parents=True, exist_ok=True)
    source = millions.corpus(data, work, millions.FULL_SIZE)
    common.lengthwise(
        "train", data / "amazon/test.parquet", "-o", work / "teacher", "--linear", "--overwrite"
    )
    figures: dict[str, Any] = {"rows": millions.FULL_SIZE}
    for engine in ("local", "ray"):
        words = (
            "label",
            source,
            "-o",
            work / f"{engine}.parquet",
            "--teacher",
            work / "teacher",
            "--overwrite",
        )
        run = millions.measured(*words, "--stages", "linear", "--engine", engine, "--answers", work / engine)
        result = run.pop("result")
        figures[engine] = run | {name: result[name] for name in ("calls", "answers_reused", "agreement")}
        print(engine, figures[engine], file=sys.stderr)
    return figures


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    experiments = {f"label_{name}": partial(beside_bargain, name) for name in ("banking77", "imdb", "llm")}
    experiments |= {"label_curve": curve, "label_network_teacher": network_teacher}
    common.run_experiments(
        __doc__, experiments | {"label_names_alone": names_alone, "label_millions": many_rows}
    )
