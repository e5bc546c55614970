"""An option either changes the result or is refused. None is ignored without a word."""

import inspect
from itertools import combinations, count

import pytest
from common_checks.options import CASES, CHOICES, NOT_COMBINED, OPTIONS, has_transformer, is_valid
from common_checks.trial import Trial

import lengthwise

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

REFUSED = "refused"
# They hold each stage alone and after another, and each task.
MODELS = (
    ("linear", "a rare class"),
    ("linear", "several labels"),
    ("embeddings", "two classes"),
    ("transformer", "a rare class"),
    ("transformer", "several labels"),
    ("linear,transformer", "a rare class"),
)
_NEED_UNEVEN_CLASSES = ("class_weight", "metric")


@pytest.mark.parametrize("command", ["train", "predict"])
def test_each_option_is_in_the_combinations_or_left_out_for_a_reason(command):
    prefix = "predict " if command == "predict" else ""
    combined = {option.name.removeprefix(prefix) for option in OPTIONS if option.name.startswith(prefix)}
    combined |= {"model", "pair_column"}  # `predict` is given those of its case
    left_out = {name for names in NOT_COMBINED.values() for name in names.split()}
    missing = inspect.signature(getattr(lengthwise, command)).parameters.keys() - combined - left_out
    assert not missing, f"Add {sorted(missing)} to OPTIONS in tests/common_checks/options.py."


def test_the_combinations_reach_every_value():
    wanted = {(name, value) for name, values in CHOICES.items() for value in values if value is not None}
    assert wanted == {choice for case in CASES for choice in case.items()}


@pytest.fixture(scope="module")
def outcome_of(tmp_path_factory, networks):
    """Give all that a user sees of a case's model, or REFUSED. Cases share the models that they can."""
    models, numbers = {}, count()

    def outcome(case, option, monkeypatch):
        trial = Trial(case, tmp_path_factory.mktemp("option"), networks)
        monkeypatch.chdir(trial.folder)
        key = repr((case["task"], sorted(trial.training.items())))
        try:
            if key not in models:
                folder = trial.folder / f"model {next(numbers)}"
                figures = lengthwise.train("train.parquet", folder, test="test.parquet", **trial.training)
                models[key] = folder, figures
            folder, figures = models[key]
            # `predict`'s own options are judged by what they do to its usual columns.
            shown = {} if option.name.startswith("predict ") else {"all_scores": True}
            rows = lengthwise.predict(trial.tables["test"], folder, **shown, **trial.predicting).to_pylist()
            if "length_split" in case:
                return rows, lengthwise.evaluate("test.parquet", folder)
        except lengthwise.UsageError as error:
            print(error)
            return REFUSED
        return rows, {name: figures["validation"].get(name) for name in ("rows", "loss", "coverage")}

    return outcome


def _parameters():
    for option in OPTIONS:
        for stages, task in MODELS:
            case = {"stages": stages, "task": task, "label_type": "string"}
            if all(each.accepted(case) for each in OPTIONS if each.name in option.beside):
                case |= option.beside
            if not option.matters(case) or (option.name in _NEED_UNEVEN_CLASSES and task == "two classes"):
                continue
            is_shared = option.accepted is has_transformer or option.name == "metric"
            if is_shared and (stages, task) == ("transformer", "several labels"):
                continue  # the loop is the same for every task, and the threshold for every stage
            name = f"{option.name}-{stages}-{task}".replace(" ", "_")
            yield pytest.param(
                option, case, id=name, marks=[] if (stages, task) == MODELS[0] else [pytest.mark.slow]
            )


@pytest.mark.parametrize(("option", "case"), list(_parameters()))
def test_an_option_changes_the_result_or_is_refused(outcome_of, monkeypatch, option, case):
    """A single value is compared with the default, and several are compared with each other."""
    outcomes = {}
    for value in option.values:
        with_option = case | {option.name: value}
        outcomes[value] = outcome_of(with_option, option, monkeypatch)
        if option.accepted(case) and is_valid(with_option):
            assert outcomes[value] != REFUSED, f"{option.name}={value!r} is refused"
    outcomes = {value: outcome for value, outcome in outcomes.items() if outcome != REFUSED}
    if outcomes and len(option.values) == 1:
        outcomes["its default"] = outcome_of(case, option, monkeypatch)
    alike = [pair for pair in combinations(outcomes, 2) if outcomes[pair[0]] == outcomes[pair[1]]]
    assert not alike, f"{option.name} makes no difference between {alike}"
