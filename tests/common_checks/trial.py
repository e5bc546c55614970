"""One case in a folder of its own: its files, and the ways to train and ask its model."""

from functools import cached_property
from pathlib import Path

import pyarrow.parquet as pq
from common_checks.made_up import LABELS, TASKS, labelled_rows
from common_checks.options import has_transformer, scores_by_attention
from support import cli_json

import lengthwise

PARTS = {"train": 240, "validation": 100, "test": 120}
_SHAPING = ("all_scores", "top", "explain", "column_prefix", "only", "min_score", "keep_top", "by", "limit")


def flags(options):
    """Spell keywords as a command line does."""
    for name, value in options.items():
        flag = name.replace("_", "-")
        if value is True and name not in ("short_class", "only", "by"):
            yield f"--{flag}"
        elif name == "half":
            yield "--no-half"
        elif isinstance(value, dict):
            yield from (word for old, new in value.items() for word in (f"--{flag}", f"{old}={new}"))
        else:
            yield f"--{flag}={value}"


def stage_options(case):
    """What a case needs to train quickly, on the made-up networks."""
    options = {"stages": case["stages"], "model": "encoder"}
    if "embeddings" in case["stages"]:
        options["embedding_model"] = "sentences"
    if has_transformer(case):
        options |= {"epochs": 6, "learning_rate": 0.02, "batch_size": 32, "half": False}
        options |= {} if "validation" in case else {"validation_share": 0.35}
    if scores_by_attention(case):
        options["scorer_model"] = "encoder"
    return options


def link_networks(networks, folder):
    for network in networks.iterdir():
        (folder / network.name).symlink_to(network)


class Trial:
    """Its methods expect `folder` to be the working directory."""

    def __init__(self, case, folder, networks):
        self.case, self.folder = case, folder
        link_networks(networks, folder)
        self.tables = {}
        for seed, (part, count) in enumerate(PARTS.items()):
            self.tables[part] = labelled_rows(count, seed, case["task"], case["label_type"])
            pq.write_table(self.tables[part], folder / f"{part}.parquet")
        self.has_several_labels = case["task"] == "several labels"

        own_labels = LABELS[case["label_type"]][: len(TASKS[case["task"]])]
        label_map = case.get("predict label_map")
        # From each label of the rows to the one that `predict` answers with.
        self.renamed = label_map(own_labels) if label_map else {label: label for label in own_labels}
        self.labels = list(dict.fromkeys(self.renamed.values()))

        self.training, self.predicting = stage_options(case), {}
        for name, value in case.items():
            if name.startswith("predict "):
                labels = own_labels if name == "predict label_map" else self.labels
                self.predicting[name.removeprefix("predict ")] = value(labels) if callable(value) else value
            elif name not in ("task", "label_type"):
                self.training[name] = value(own_labels) if callable(value) else value
        if "pair_column" in case:
            self.predicting["pair_column"] = case["pair_column"]
        # These decide the answers, where the others choose among rows and columns.
        self.deciding = {name: value for name, value in self.predicting.items() if name not in _SHAPING}

    @cached_property
    def trained(self):
        """Train `model` with the command, and give what it printed."""
        return cli_json(
            "train", "train.parquet", "-o", "model", "--test", "test.parquet", *flags(self.training)
        )

    def predict(self, model="model", **options):
        """Give the rows that the command writes for the test rows."""
        assert self.trained
        cli_json("predict", model, "test.parquet", "-o", "out.parquet", "--overwrite", *flags(options))
        return pq.read_table("out.parquet").to_pylist()

    @cached_property
    def answers(self):
        """Every test row, with its prediction and all its scores."""
        return self.predict(all_scores=True, **self.deciding)

    @cached_property
    def classifier(self):
        assert self.trained
        return lengthwise.Classifier.load("model", long_text=self.deciding.get("long_text"))

    def texts(self, part):
        """Give the texts and pairs, as `Classifier` takes them."""
        table, pair = self.tables[part], self.case.get("pair_column")
        return table["text"].to_pylist(), pair and table[pair].to_pylist()


def weights_in(folder):
    paths = sorted(Path(folder).rglob("*.safetensors"))
    assert paths
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
