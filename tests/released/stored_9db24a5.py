"""The commands that made the samples of release 9db24a5, and the questions that they must answer as then."""

import pickle
from dataclasses import asdict
from pathlib import Path

HOME = Path(__file__).with_name("9db24a5")

_LEARN = "--learning-rate 0.003 --batch-size 16 --no-half"
_TRANSFORMER = (
    "train uneven.jsonl --validation validation.jsonl --model encoder --long-text head-tail --max-length 48 "
    "--epochs 12 --learning-rate 0.02 --batch-size 16 --no-half"
)
_WRITE = "--max-new-tokens 12"
_ROWS = "-o out.jsonl --all-scores"

# These made the samples, in this order.
MAKING = {
    "linear": "train puzzles.jsonl -o linear --linear --model encoder --limit 120",
    "uneven": "train uneven.jsonl -o uneven --linear --model encoder --test new.jsonl",
    "pairs": "train pairs.jsonl -o pairs --linear --model encoder --pair-column pair",
    "cascade": "train puzzles.jsonl -o cascade --cascade --budget 0.3 --model encoder "
    f"--validation-share 0.3 --test new_puzzles.jsonl --epochs 20 {_LEARN}",
    "exported-linear": "export uneven -o exported-linear",
    "exported-cascade": "export cascade new_puzzles.jsonl -o exported-cascade",
    "transformer": f"{_TRANSFORMER} -o transformer",
    "exported-transformer": "export transformer -o exported-transformer",
    "evidence": "shorten new.jsonl -o out.jsonl --method evidence --fit-on uneven.jsonl --model encoder "
    "--save-shortener evidence",
    "clauses": "train-generator uneven.jsonl -o clauses --model decoder --prompts evidence "
    f"--scorer-model encoder {_LEARN}",
}
# This was stopped inside an epoch. Finished, it equals the sample "transformer".
UNFINISHED = f"{_TRANSFORMER} -o resumed"
STOPPED_AT_STEP = 63
# These read the samples, and must answer as they did.
ASKING = {
    "predict linear": f"predict linear new_puzzles.jsonl {_ROWS} --explain --limit 10",
    "predict uneven": f"predict uneven new.jsonl {_ROWS} --explain",
    "predict pairs": f"predict pairs pairs.jsonl {_ROWS} --pair-column pair --limit 6",
    "predict cascade": f"predict cascade new_puzzles.jsonl {_ROWS} --explain",
    "predict exported-linear": f"predict exported-linear new.jsonl {_ROWS}",
    "predict exported-cascade": f"predict exported-cascade new_puzzles.jsonl {_ROWS}",
    "predict transformer": f"predict transformer new.jsonl {_ROWS}",
    "predict exported-transformer": f"predict exported-transformer new.jsonl {_ROWS}",
    "predict long heads": f"predict transformer long.jsonl {_ROWS} --long-text head",
    "predict long heads and tails": f"predict transformer long.jsonl {_ROWS} --long-text head-tail",
    "evaluate uneven": "evaluate uneven new.jsonl",
    "evaluate cascade": "evaluate cascade new_puzzles.jsonl",
    "shorten by evidence": "shorten new.jsonl -o out.jsonl --shortener evidence --spans",
    "shorten fitted rows by evidence": "shorten uneven.jsonl -o out.jsonl --shortener evidence --limit 12",
    "generate from clauses": f"generate clauses new.jsonl -o out.jsonl --limit 3 {_WRITE}",
}
# These are here for their --json keys alone.
OTHERS = {
    "augment": f"augment uneven.jsonl -o out.jsonl --generator clauses --per-row 0.3 {_WRITE}",
    "compare augmentation": "compare augmentation uneven.jsonl --test new.jsonl -o out --linear "
    f"--model encoder --generator clauses --per-row 0.3 {_WRITE}",
}
PICKLED_CLASSIFIERS = ("fitted-linear", "loaded-cascade", "fitted-with-shortener")
PICKLED_SHORTENERS = ("guided", "evidence")
TEXTS = [
    "We saw the oven on Monday. The people had some time, after all. The butter was there again this week.",
    "so so cat so so we saw the people so so dog so so",
    "it was superb all in all, the referee had some time for it",
]


def unpickled(name):
    return pickle.loads(Path(f"{name}.pickle").read_bytes())


def classified(model):
    return {
        "classes": model.classes_.tolist(),
        "labels": model.predict(TEXTS).tolist(),
        "probabilities": model.predict_proba(TEXTS).tolist(),
        "answered_by": [explanation.answered_by for explanation in model.explain(TEXTS)],
    }


def shortened(shortener):
    return [asdict(result) for result in shortener.shorten(TEXTS)]
