"""Describing a trained model's held-out rows, so that `drift` can compare new rows with them."""

from lengthwise.classification.context import TrainingContext
from lengthwise.classification.drift import Profile
from lengthwise.classification.predictions import drift_values
from lengthwise.classification.routing import HeldOut
from lengthwise.classification.spec import ClassifierSpec

_HELD_OUT_TEXTS, _OTHER_TEXTS = 1000, 4000


def profile_of(context: TrainingContext, spec: ClassifierSpec, held_out: HeldOut) -> Profile | None:
    """Return None if no held-out row is like the rows in use. `rebalance` has cut its rows on purpose."""
    if not held_out.eval_mask.any() or (context.rows.rebalanced and not context.rows.has_validation_file):
        return None
    sample = context.sample
    # The known words come from other rows than those that are measured, and not from their copies either.
    measured = held_out.eval_mask & (~sample.is_train | (sample.folds < 2))
    others = sample.at_most(_OTHER_TEXTS, sample.is_train & (sample.folds >= 2))
    measured = sample.at_most(_HELD_OUT_TEXTS, measured)
    texts: dict[bool, list[str]] = {True: [], False: []}
    for table in sample.select(measured | others, context.engine).tables():
        for index, text in zip(table["index"].to_pylist(), table["text"].to_pylist(), strict=True):
            texts[bool(measured[index])].append(text or "")
    outputs = drift_values(spec, held_out.answers(spec))
    return Profile.of(outputs, len(spec.task.labels), texts[True], texts[False])
