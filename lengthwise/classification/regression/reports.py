"""What `train` and `evaluate` say of a regressor, and its page."""

from collections.abc import Mapping, Sequence
from typing import Any

from lengthwise.reports.page import Page, Section
from lengthwise.reports.plots import Line, Panel


def format_errors(scores: Mapping[str, Any]) -> str:
    spearman = "" if scores["spearman"] is None else f"Spearman {scores['spearman']:.3f}; "
    return (
        f"{_with_interval(scores, 'rmse')} on {scores['rows']:,} rows. MAE {scores['mae']:.4g}; {spearman}"
        f"RMSE of the mean {scores['mean_rmse']:.4g}"
    )


def regression_lines(scores: Mapping[str, Any]) -> list[str]:
    return [
        f"RMSE: {_with_interval(scores, 'rmse')} on {scores['rows']:,} rows",
        f"MAE: {_with_interval(scores, 'mae')}",
        f"Spearman's correlation: {_with_interval(scores, 'spearman', '.3f')}",
        f"Always answering the mean: RMSE {scores['mean_rmse']:.4g}, MAE {scores['mean_mae']:.4g}",
        *length_lines(scores),
    ]


def length_lines(scores: Mapping[str, Any]) -> list[str]:
    if None in (labels := scores["length_spearman"], predictions := scores["prediction_length_spearman"]):
        return []
    return [
        f"Length alone has a Spearman correlation of {labels:.2f} with the labels, and {predictions:.2f} "
        "with the predictions"
    ]


def regression_warnings(scores: Mapping[str, Any]) -> list[str]:
    warnings = []
    if not scores["beats_mean"]:
        warnings.append(
            f"On these {scores['rows']:,} rows the model is not clearly better than always answering the "
            f"mean, whose RMSE is {scores['mean_rmse']:.4g}."
        )
    if scores["leans_on_length"]:
        longer = "higher" if scores["prediction_length_spearman"] > 0 else "lower"
        warnings.append(
            f"The model follows length more than the labels do: it scores long texts {longer} than they "
            "deserve, "
            "beside short ones. A filter would partly select by length. Add training rows of all lengths at "
            "each score."
        )
    return warnings


def regression_page(
    scores: Mapping[str, Any],
    points: tuple[Sequence[float], Sequence[float]],
    title: str,
    warnings: Sequence[str],
    next_step: str,
) -> Page:
    ends = [min(points[0]), max(points[0])]
    lines = [Line("a row", *points, joined=False), Line("a perfect prediction", ends, ends, dots=False)]
    judgement = "Clearly better than" if scores["beats_mean"] else "Not clearly better than"
    return Page(
        title=title,
        verdict=[
            f"{judgement} always answering the mean.",
            f"Its RMSE is {_with_interval(scores, 'rmse')} on {scores['rows']:,} rows, against "
            f"{scores['mean_rmse']:.4g}.",
            *warnings,
            next_step,
        ],
        tone="bad" if not scores["beats_mean"] else "caution" if warnings else "good",
        panels=[Panel("Prediction against truth", "label", "prediction", lines)],
        caption=f"{len(points[0]):,} of the {scores['rows']:,} rows are drawn.",
        sections=[Section("All figures", regression_lines(scores))],
        table=[],
        notes=[],
    )


def _with_interval(scores: Mapping[str, Any], name: str, form: str = ".4g") -> str:
    if scores[name] is None:
        return "none, since the labels or the predictions are all alike"
    low, high = scores[f"{name}_interval"]
    return f"{scores[name]:{form}} (95% interval {low:{form}} to {high:{form}})"
