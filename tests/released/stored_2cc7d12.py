"""The commands that made the samples of release 2cc7d12, and the questions that they must answer as then."""

from pathlib import Path

HOME = Path(__file__).with_name("2cc7d12")

_LINEAR = "--stages linear --model encoder"
_EMBEDDINGS = "--model encoder --embedding-model sentences"
_LEARN = "--batch-size 16 --no-half"
_TRANSFORMER = f"--stages transformer --model encoder --learning-rate 0.005 {_LEARN}"
_TAGS_TRANSFORMER = f"train tags.jsonl {_TRANSFORMER} --epochs 20"
_THREE_STAGES = (
    f"train riddles.jsonl --stages linear,embeddings,transformer {_EMBEDDINGS} --validation-share 0.3 "
    f"--epochs 30 --learning-rate 0.003 {_LEARN}"
)
_FIT = "shorten new.jsonl -o out.jsonl --fit-on noisy.jsonl --model encoder --keep 0.4"
_ROWS = "-o out.jsonl --all-scores"

# These made the samples, in this order.
MAKING = {
    "embeddings": f"train noisy.jsonl -o embeddings --stages embeddings {_EMBEDDINGS}",
    "pair-embeddings": f"train pairs.jsonl -o pair-embeddings --stages embeddings {_EMBEDDINGS} "
    "--pair-column pair",
    "three-stages": f"{_THREE_STAGES} -o three-stages --test new_riddles.jsonl",
    "tags": f"train tags.jsonl -o tags {_LINEAR} --test new_tags.jsonl",
    "tags-transformer": f"{_TAGS_TRANSFORMER} -o tags-transformer",
    "cautious": f"train noisy.jsonl -o cautious {_LINEAR} --min-precision 0.88 --test new.jsonl",
    "cautious-tags": f"train tags.jsonl -o cautious-tags {_LINEAR} --min-precision 0.85",
    "shortened": f"train noisy.jsonl -o shortened {_TRANSFORMER} --epochs 4 --shorten guided --keep 0.4 "
    "--scorer-model encoder",
    "exported-three-stages": "export three-stages new_riddles.jsonl -o exported-three-stages",
    "exported-tags": "export tags -o exported-tags",
    "exported-tags-transformer": "export tags-transformer -o exported-tags-transformer",
    "exported-cautious": "export cautious -o exported-cautious",
    "saved-guided": f"{_FIT} --method guided --save-shortener saved-guided",
    "saved-evidence": f"{_FIT} --method evidence --save-shortener saved-evidence",
    "ends": "rebalance biased.jsonl -o ends.jsonl --method ends --model encoder",
}
# These were stopped inside an epoch. Each has its step, and the name of the sample that it equals when done.
UNFINISHED_TRAININGS = {
    "tags-transformer": (f"{_TAGS_TRANSFORMER} -o resumed-tags", 223),
    "three-stages": (f"{_THREE_STAGES} -o resumed-stages --test new_riddles.jsonl", 863),
}
# These were stopped when half of their rows were written.
UNFINISHED_PREDICTIONS = {
    "cautious": "predict cautious noisy.jsonl -o resumed-cautious.jsonl --limit 64 --top 2",
    "three-stages": "predict three-stages riddles.jsonl -o resumed-stages.jsonl --limit 64",
}
# These read the samples, and must answer as they did.
ASKING = {
    "predict embeddings": f"predict embeddings new.jsonl {_ROWS} --explain --limit 12",
    "predict pair-embeddings": f"predict pair-embeddings pairs.jsonl {_ROWS} --pair-column pair --limit 8",
    "predict three-stages": f"predict three-stages new_riddles.jsonl {_ROWS}",
    "predict tags": f"predict tags new_tags.jsonl {_ROWS} --explain",
    "predict tags-transformer": f"predict tags-transformer new_tags.jsonl {_ROWS}",
    "predict cautious": f"predict cautious new.jsonl {_ROWS} --top 2",
    "predict cautious-tags": f"predict cautious-tags new_tags.jsonl {_ROWS}",
    "predict with a filter": "predict cautious new.jsonl -o out.jsonl --only cooking --min-score 0.8",
    "predict with a shortener": f"predict shortened new.jsonl {_ROWS} --limit 12",
    "predict exported-three-stages": f"predict exported-three-stages new_riddles.jsonl {_ROWS}",
    "predict exported-tags": f"predict exported-tags new_tags.jsonl {_ROWS}",
    "predict exported-tags-transformer": f"predict exported-tags-transformer new_tags.jsonl {_ROWS}",
    "predict exported-cautious": f"predict exported-cautious new.jsonl {_ROWS}",
    "evaluate three-stages": "evaluate three-stages new_riddles.jsonl",
    "evaluate tags": "evaluate tags new_tags.jsonl",
    "evaluate cautious": "evaluate cautious new.jsonl",
    "shorten by saved-guided": "shorten new.jsonl -o out.jsonl --shortener saved-guided --spans --limit 8",
    "shorten by saved-evidence": "shorten new.jsonl -o out.jsonl --shortener saved-evidence --limit 8",
}
# These are here for their --json keys alone.
OTHERS = {
    "check-labels": "check-labels noisy.jsonl -o out.jsonl --embedding-model sentences",
    "train after ends": f"train ends.jsonl -o out {_LINEAR}",
}
PICKLED_CLASSIFIERS = ("fitted-embeddings", "fitted-tags", "fitted-matrix", "fitted-with-shortener")
PICKLED_CLASSIFIERS += ("loaded-cautious", "loaded-three-stages")
PICKLED_SHORTENERS = ("guided", "evidence", "attention")
UNFITTED_OPTIONS = {"stages": "linear", "min_precision": 0.7, "seed": 3}
TEXTS = [
    "We saw the oven on Monday. The people had some time, after all. The butter was there again this week.",
    "so so cat so so we saw the people so so dog so so",
    "it was superb all in all, the referee had some time for it, and the flour",
    "we saw that",
]


def classified(model):
    return {
        "classes": model.classes_.tolist(),
        "labels": model.predict(TEXTS).tolist(),
        "probabilities": model.predict_proba(TEXTS).tolist(),
        "answered_by": [explanation.answered_by for explanation in model.explain(TEXTS)],
    }


def shortened(shortener):
    return [[result.text, result.tokens_in, result.tokens_out] for result in shortener.shorten(TEXTS)]
