"""How many of 300 planted wrong labels `check-labels` puts among the 300 most doubted rows of Banking77.

Each planted label is any other one, at random. The corpus has wrong labels of its own, and finding one of
those counts as a miss.
"""

from typing import Any

import numpy as np
import pandas as pd
from common import arguments, save

import lengthwise
from lengthwise.core.intervals import wilson_interval

PLANTED = 300


def with_wrong_labels(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    generator = np.random.default_rng(seed)
    labels = sorted(rows["label"].unique())
    rows = rows.assign(truth=rows["label"])
    for row in generator.choice(rows.index, PLANTED, replace=False):
        rows.loc[row, "label"] = generator.choice([label for label in labels if label != rows["truth"][row]])
    return rows


def trial(rows: pd.DataFrame, stages: str) -> dict[str, Any]:
    checked = lengthwise.check_labels(rows[["text", "label"]], stages=stages, quiet=True)
    ranked = checked.assign(truth=rows["truth"]).sort_values("label_score", kind="stable")
    is_planted = (ranked["label"] != ranked["truth"]).to_numpy()
    found = int(is_planted[:PLANTED].sum())
    return {
        "share_of_most_doubted": found / PLANTED,
        "interval": wilson_interval(found, PLANTED),
        "found_in_twice_as_many": float(is_planted[: 2 * PLANTED].sum() / PLANTED),
        "true_label_suggested": float((ranked["suggested_label"] == ranked["truth"])[is_planted].mean()),
    }


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the planting; the method was chosen on 0")
    given = parser.parse_args()
    rows = with_wrong_labels(pd.read_parquet(given.data / "banking77/train.parquet"), given.seed)
    trials = {stages: trial(rows, stages) for stages in ("linear", "linear,embeddings")}
    save("wrong_labels", {"rows": len(rows), "planted": PLANTED, "seed": given.seed, **trials})


if __name__ == "__main__":
    main()
