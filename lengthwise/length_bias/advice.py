"""The advice of `audit`, which `rebalance` follows: the remedy that does best on a sample of the rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import row_columns, with_lengths
from lengthwise.core.columns import Columns
from lengthwise.core.progress import Progress
from lengthwise.engines.base import Rows
from lengthwise.jobs.split import splitmix
from lengthwise.length_bias.lengths.audit import FLAGGED, bias_of
from lengthwise.length_bias.lengths.histogram import MIN_ROWS, Histogram
from lengthwise.length_bias.lengths.matching import ENOUGH_ROWS, rows_that_stay
from lengthwise.length_bias.remedies.plan import RemedyPlan
from lengthwise.length_bias.remedies.remedy import LabelledBatch
from lengthwise.length_bias.remedies.trials import Trial, best_of, try_remedies
from lengthwise.length_bias.settings import NO_REMEDY, RebalanceSettings
from lengthwise.linear.hashing import is_blank, text_hashes
from lengthwise.networks.tokenizer import Tokenizer

_MAX_ROWS, _MAX_TOKENS, _MIN_ROWS_A_CLASS = 20_000, 4_000_000, 100  # of the sample


@dataclass(frozen=True)
class Advice:
    method: str
    reason: str | None = None
    trials: Sequence[Trial] = ()
    with_linear_weights: bool = True  # if the remedy has any

    @classmethod
    def measured(
        cls, rows: Rows, columns: Columns, histogram: Histogram, tokenizer: Tokenizer, progress: Progress
    ) -> Self:
        """It depends on the rows' texts and labels alone, and not on their order, their batches or a seed."""
        bias = bias_of(histogram)
        if bias["verdict"] == "too-few-rows":
            return cls(NO_REMEDY, f"a class has under {MIN_ROWS} rows, too few to tell a bias")
        if bias["verdict"] not in FLAGGED:
            return cls(NO_REMEDY, f"the audit finds no length bias (overlap {bias['overall_overlap']:.0%})")
        progress.step("Drawing a sample")
        sample = _sample(rows, columns, histogram, tokenizer)
        labels, lengths = sample["label"].to_pylist(), sample["length"].to_numpy()
        sampled = Histogram.of(Counter(zip(labels, lengths.tolist(), strict=True)))
        if (sampled.rows >= MIN_ROWS).sum() < 2:
            return cls(NO_REMEDY, f"a class has under {MIN_ROWS} different texts, too few to try a remedy")
        texts = arrow.read_texts(sample, row_columns(len(columns.text_inputs)))
        batch = LabelledBatch(*texts, sampled.class_numbers(labels), sample["hash"].to_numpy(), lengths)
        plan = RemedyPlan(RebalanceSettings(), NO_REMEDY, sampled, tokenizer)
        methods = _methods_to_try(histogram, tokenizer.limit)
        if rows_that_stay(sampled) < MIN_ROWS:
            methods = [method for method in methods if method != "overlap"]
        class_sizes = histogram.rows[histogram.class_numbers(sampled.labels)]
        trials = try_remedies(plan, batch, methods, class_sizes, progress)
        best = best_of(trials)
        return cls(best.method, _reason(trials[0], best), trials, best.with_linear_weights)

    def figures(self) -> dict[str, Any]:
        return {"method": self.method, "reason": self.reason, "trials": list(map(asdict, self.trials))}


def _methods_to_try(histogram: Histogram, limit: int) -> list[str]:
    """List them in order of preference. `ends` keeps every row's whole weight, which a transformer needs.

    Dropping rows can only harm a transformer if too few remain, or if the bias lies past its limit.
    """
    methods = [NO_REMEDY, "ends", "reweight"]
    if rows_that_stay(histogram) >= ENOUGH_ROWS and bias_of(histogram.up_to(limit))["verdict"] in FLAGGED:
        methods.append("overlap")
    return methods


def _reason(unfixed: Trial, best: Trial) -> str:
    score = "a model's score over all classes and lengths"
    if best is unfixed:
        return f"{score} is {unfixed.score:.1%}, and no remedy does clearly better"
    return (
        f"it takes {score} from {unfixed.score:.1%} to {best.score:.1%}, "
        f"and its accuracy on rows that share the bias from {unfixed.accuracy:.1%} to {best.accuracy:.1%}"
    )


def _sample(rows: Rows, columns: Columns, histogram: Histogram, tokenizer: Tokenizer) -> pa.Table:
    """Draw about as many different texts of each class, or all that it has, and measure them."""
    size = min(_MAX_ROWS, _MAX_TOKENS / max(histogram.means.mean(), 1))
    wanted = max(size / len(histogram.labels), _MIN_ROWS_A_CLASS)
    shares = dict(zip(histogram.labels, (wanted / histogram.rows).tolist(), strict=True))
    tables = list(rows.apply(partial(_sampled, columns, shares, tokenizer)).tables())
    if not tables:
        return pa.table({"label": pa.array([], pa.string()), "length": pa.array([], pa.int64())})
    return _without_copies(pa.concat_tables(tables))


def _sampled(
    columns: Columns, shares: Mapping[str, float], tokenizer: Tokenizer, table: pa.Table
) -> pa.Table:
    texts, pairs = arrow.read_utf8(table, columns)
    hashes, labels = text_hashes(texts, pairs), arrow.label_names(table[columns.label])
    is_drawn = splitmix(hashes) / 2**63 < np.array([shares.get(label, 0) for label in labels.to_pylist()])
    is_drawn &= ~(is_blank(texts) & is_blank(pairs or texts))
    shape = row_columns(len(columns.text_inputs))
    sides = [table[name].cast(pa.large_string()) for name in columns.text_inputs]
    drawn = pa.table([*sides, labels, hashes], [*shape.text_inputs, "label", "hash"]).filter(is_drawn)
    return with_lengths(tokenizer, shape, _without_copies(drawn))


def _without_copies(table: pa.Table) -> pa.Table:
    table = table.sort_by([(name, "ascending") for name in ("hash", "label", "text")])
    return table.filter(np.diff(table["hash"].to_numpy(), prepend=-1) != 0)
