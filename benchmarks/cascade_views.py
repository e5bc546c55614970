"""Whether a cascade's planned view is as good as the others that it could have been trained on.

The small BERT is trained once on each view. It takes about eight minutes of one core.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
from common import BERT_TINY, run_experiments

import lengthwise
from lengthwise.classification.stages.transformer import training

BUDGETS = {"imdb": 0.1, "amazon": 0.3, "fever": 0.3, "ohsumed": 0.1}
ROWS = {"training": 3000, "validation": 1400, "test": 3000}
OPTIONS = {"stages": "linear,transformer", "model": BERT_TINY, "epochs": 2, "learning_rate": 3e-4}
OPTIONS |= {"dropout": 0, "half": False}
VIEWS = {
    "planned": lambda view: view,
    "head-tail": lambda view: replace(view, method="head-tail"),
    "half as long": lambda view: replace(view, tokens=view.tokens // 2),
    "twice as long": lambda view: replace(view, tokens=2 * view.tokens),
}


def parts_of(corpus: Path) -> dict[str, pa.Table]:
    """The rows are taken in order from the training file, and past its end from the test file."""
    rows = pa.concat_tables(pq.read_table(corpus / f"{name}.parquet") for name in ("train", "test"))
    if "claim" in rows.column_names:
        rows = rows.rename_columns({"claim": "text", "evidence": "text_pair"})
    parts = {}
    for name, count in ROWS.items():
        parts[name], rows = rows.slice(0, count), rows.slice(count)
    return parts


def trained_on(view: str, parts: dict[str, pa.Table], budget: float, work: Path) -> dict[str, Any]:
    plan_view, fit, seen = training.plan_view, training.fit, {}

    def changed_view(*given: Any) -> Any:
        seen["view"] = VIEWS[view](plan_view(*given))
        return seen["view"]

    def watched_fit(context: Any) -> Any:
        seen["fit"] = fit(context)
        return seen["fit"]

    with patch.multiple(training, plan_view=changed_view, fit=watched_fit):
        held_out = {name: parts[name] for name in ("validation", "test")}
        result = lengthwise.train(
            parts["training"],
            work / "model",
            budget=budget,
            engine="local",
            overwrite=True,
            **held_out,
            **OPTIONS,
        )
    return {
        "view": f"{seen['view'].method} of {seen['view'].tokens}",
        # So few training rows all count as hard, so every view is judged on all validation rows.
        "transformer_alone_on_validation": max(epoch["accuracy"] for epoch in seen["fit"].history["epochs"]),
        "transformer_kept": result["kind"] == "cascade",
        "linear_alone_on_test": result.get("linear_alone", result)["test"]["accuracy"],
        "test": {
            key: result["test"].get(key) for key in ("accuracy", "accuracy_interval", "share_of_tokens_read")
        },
    }


def views(data: Path, work: Path) -> dict[str, Any]:
    found: dict[str, Any] = {"options": OPTIONS, "rows": ROWS}
    for corpus, budget in BUDGETS.items():
        parts = parts_of(data / corpus)
        found[corpus] = {"budget": budget}
        for view in VIEWS:
            found[corpus][view] = trained_on(view, parts, budget, work)
            print(corpus, view, found[corpus][view], flush=True)
    return found


if __name__ == "__main__":
    run_experiments(__doc__, {"cascade_views": views})
