"""The options of `train` and `predict`, and seeded combinations of them in which every two values meet.

To add an option, give it a line in `OPTIONS`. To add a task or a type of label, see `made_up.py`.
A case is a dict: its `stages`, `task` and `label_type`, and the value of each option that is given.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations

from common_checks.made_up import LABELS, TASKS

STAGES = (
    "linear",
    "embeddings",
    "transformer",
    "linear,embeddings",
    "linear,transformer",
    "linear,embeddings,transformer",
)


def always(case):
    return True


def has_transformer(case):
    return "transformer" in case["stages"]


def is_transformer_alone(case):
    return case["stages"] == "transformer"


def has_one_label(case):
    return case["task"] != "several labels"


def shortens(case):
    return "shorten" in case


def has_shortener(case):
    return "shorten" in case or "shortener" in case


def scores_by_attention(case):
    return case.get("shorten") in ("attention", "guided")


def sees_the_whole_signal(case):
    """Otherwise no threshold may reach the precision, and `train` rightly stops."""
    return not has_shortener(case) and "max_length" not in case and "preset" not in case


@dataclass(frozen=True)
class Option:
    name: str  # its keyword, after "predict " if it is an option of that command
    values: tuple  # a function among them gives the value, from the labels of the case
    accepted: Callable = always  # in which cases, given the options above it. In others it may be refused.
    beside: dict = field(default_factory=dict)  # options without which it means nothing
    matters: Callable = always  # in other cases the result is rightly the same


def first_label(labels):
    return labels[0]


def second_label(labels):
    return labels[1]


def renaming(labels):
    return {label: f"new {len(labels) - number}" for number, label in enumerate(labels)}


def merging(labels):
    return {label: "first" if number == 0 else "other" for number, label in enumerate(labels)}


_ATTENTION = {"shorten": "attention"}

OPTIONS = (
    Option("pair_column", ("reply",)),
    Option("group_column", ("author",)),
    Option("weight_column", ("importance",)),
    Option("limit", (230,)),
    Option("seed", (1,), matters=has_transformer),  # the other stages make no random choice
    Option("class_weight", ("none", "balanced")),
    Option("metric", ("accuracy", "macro-f1")),
    Option("validation", ("validation.parquet",)),
    Option("validation_share", (0.4,), lambda case: has_transformer(case) and "validation" not in case),
    Option("budget", (0.3,), lambda case: "," in case["stages"]),
    Option("embedding_model", ("other-sentences",), lambda case: "embeddings" in case["stages"]),
    Option("model", ("other-encoder",), matters=has_transformer),  # otherwise it only counts tokens
    Option("epochs", (5,), has_transformer),
    Option("learning_rate", (0.015,), has_transformer),
    Option("batch_size", (24,), has_transformer),
    Option("weight_decay", (0.5,), has_transformer),
    Option("dropout", (0.02,), has_transformer),
    Option("warmup", (0.3,), has_transformer),
    Option("max_length", (16,), has_transformer),
    Option("preset", ("imdb",), has_transformer),
    Option("long_text", ("head", "shorten"), is_transformer_alone),
    Option("shorten", ("guided", "evidence"), is_transformer_alone),
    Option("shortener", ("shortener",), lambda case: is_transformer_alone(case) and not shortens(case)),
    Option("keep", (0.8,), has_shortener, _ATTENTION),
    Option("max_tokens", (10,), lambda case: has_shortener(case) and "keep" not in case, _ATTENTION),
    Option("scorer_model", ("other-encoder",), scores_by_attention, _ATTENTION),
    Option("layer", (2,), scores_by_attention, _ATTENTION),
    Option("protect", ("oven|goal|storm",), shortens, _ATTENTION),
    Option("lowest", (True,), scores_by_attention, _ATTENTION),
    Option("paper", (True,), lambda case: scores_by_attention(case) and "protect" not in case, _ATTENTION),
    Option("min_precision", (0.7,), sees_the_whole_signal),
    Option("reject_rate", (0.1,), has_one_label),
    Option("length_split", (14,), lambda case: case["task"] == "two classes"),
    Option(
        "short_class", (first_label, second_label), lambda case: "length_split" in case, {"length_split": 14}
    ),
    Option("predict label_map", (renaming, merging)),
    Option(
        "predict whole_text", (True,), beside=_ATTENTION, matters=has_shortener
    ),  # else it is whole anyway
    # A cascade's view fits its transformer, so no row is too long for it.
    Option(
        "predict long_text",
        ("head-tail", "shorten"),
        is_transformer_alone,
        matters=lambda case: is_transformer_alone(case) or not has_transformer(case),
    ),
    Option("predict all_scores", (True,)),
    Option("predict top", (2,)),
    Option("predict explain", (True,)),
    Option("predict column_prefix", ("our_",)),
    Option("predict only", (first_label, second_label)),
    Option("predict min_score", (0.7,)),
    Option("predict keep_top", (0.3,), beside={"predict by": first_label}),
    Option(
        "predict by",
        (first_label, second_label),
        lambda case: "predict keep_top" in case,
        {"predict keep_top": 0.3},
    ),
    Option("predict limit", (50,)),
)

# The options of either command that the combinations leave out, and why.
NOT_COMBINED = {
    "Every case gives them": "data output test stages",
    "They are other spellings of --stages": "linear cascade",
    "They say how a file is read or written, which tests/corpus covers": (
        "format delimiter quote encoding header skip_rows sheet split subset on_bad_row text_column "
        "label_column label_separator empty_labels labelling_tool exact_cells overwrite mirror"
    ),
    "They say where and how loudly a job runs, which must not change its result (test_engines.py)": (
        "engine workers gpus_per_worker address checkpoint_steps quiet verbose"
    ),
    "They change what the labels mean, and test_other_targets.py combines them": "task out_of_scope_label",
    "Every case that filters gives it": "rejected",
    "It changes only the exit status (test_drift.py)": "fail_on_drift",
    "What it changes depends on the processor": "half",
    "They stand for the input and the output": "text pair",
}


def is_valid(case):
    """The few limits that lie between a value and the task."""
    if case["label_type"] == "truth value" and case["task"] != "two classes":
        return False
    if "predict keep_top" in case and "predict by" not in case:
        return False
    if case.get("predict label_map") is merging and case["task"] == "two classes":
        return False
    return has_one_label(case) or case.get("shorten") not in ("guided", "evidence")


def without_refused(case):
    """Drop each option that the choices above it rule out."""
    kept = {name: case[name] for name in KINDS}
    for option in OPTIONS:
        if case.get(option.name) is not None and option.accepted(kept):
            kept[option.name] = case[option.name]
    return kept


def random_case(seed):
    """Each choice has its own stream, so a new option leaves the others' draws as they were."""
    return without_refused({name: random.Random(f"{seed} {name}").choice(CHOICES[name]) for name in CHOICES})


def covering(candidates):
    """Choose cases until every two values that meet in a candidate meet in one of them.

    Each step takes the candidate that adds most pairs, and then changes each choice if that adds more.
    """

    def pairs_in(case):
        return set(combinations(case.items(), 2))

    pairs, chosen = list(map(pairs_in, candidates)), []
    missing = set().union(*pairs)
    while missing:
        pairs = [each & missing for each in pairs]
        case = candidates[max(range(len(candidates)), key=lambda number: len(pairs[number]))]
        for name, values in CHOICES.items():
            others = filter(is_valid, (without_refused(case | {name: value}) for value in values))
            case = max([case, *others], key=lambda each: len(pairs_in(each) & missing))
        chosen.append(case)
        missing -= pairs_in(case)
    return chosen


KINDS = {"stages": STAGES, "task": tuple(TASKS), "label_type": tuple(LABELS)}
CHOICES = KINDS | {option.name: (None, *option.values) for option in OPTIONS}  # None leaves an option out

_CANDIDATES = list(filter(is_valid, map(random_case, range(1500))))
CASES = covering(_CANDIDATES)
QUICK_CASES = [next(case for case in CASES if case["stages"] == stages) for stages in STAGES]
