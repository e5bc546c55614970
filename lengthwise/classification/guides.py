"""Fitting the linear model, and the shortening methods that learn from labels, to rows on an engine."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import is_sampled, linear_weights, read_every_label
from lengthwise.actors.shortening import COUNTS, CountTokens
from lengthwise.classification.split import mixed
from lengthwise.classification.task import Floats, Targets
from lengthwise.core.columns import Columns
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import Progress
from lengthwise.engines.base import Rows
from lengthwise.engines.machine import training_threads, usable_cores
from lengthwise.methods.linear.clauses import EvidenceGuide
from lengthwise.methods.linear.featuriser import Featuriser
from lengthwise.methods.linear.fitting import FeatureRows, Fitted, fit_linear
from lengthwise.methods.linear.hashing import text_hashes
from lengthwise.methods.linear.model import FOLDS, LinearModel
from lengthwise.methods.linear.tuning import LinearSettings, choose_settings, sample_share
from lengthwise.methods.scoring.guide import ClassCounts
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.methods.tokens import bounds_of


@dataclass(frozen=True)
class LinearTraining:
    """The rows have the shape of labelled rows.

    Only a sample's texts, and the features, leave the workers.
    """

    rows: Rows
    count: int
    columns: Columns
    classes: int
    targets: Callable[[pa.ChunkedArray], Targets]

    def choose_settings(self, progress: Progress) -> LinearSettings:
        progress.step("Choosing the linear model's features")
        sizes = pa.concat_tables(self.rows.map_batches(partial(_text_bytes, self.columns)).tables())
        share = sample_share(self.count, pc.sum(sizes["bytes"]).as_py())
        sample = pa.concat_tables(self.rows.map_batches(partial(_sampled, share)).tables())
        texts, pairs = arrow.read_utf8(sample, self.columns)
        targets, folds = self.targets(sample["label"]), sample["fold"].to_numpy()
        return choose_settings(texts, pairs, targets, self.classes, folds, linear_weights(sample), self.count)

    def fit(
        self,
        settings: LinearSettings,
        progress: Progress,
        class_weights: Floats | None = None,
        with_fold_models: bool = False,
        see: Callable[[pa.Table], None] = lambda table: None,
    ) -> Fitted:
        """`see` is shown each batch, without its texts, in the order of the held-out logits."""

        def batches() -> Iterator[FeatureRows]:
            for table in self.rows.apply(partial(_with_features, settings.featuriser, self.columns)).tables():
                see(table)
                bounds, features = (
                    bounds_of(arrow.list_lengths(table["features"])),
                    arrow.flat(table["features"]),
                )
                targets = self.targets(table["label"])
                yield FeatureRows(
                    bounds, features, targets, table["fold"].to_numpy(), table["weight"].to_numpy()
                )
                progress.advance(len(table))

        progress.step("Finding each row's words", self.count)
        return fit_linear(
            batches(),
            self.classes,
            settings,
            class_weights=class_weights,
            with_fold_models=with_fold_models,
            progress=progress,
            threads=training_threads(usable_cores()),
        )


def _text_bytes(columns: Columns, table: pa.Table) -> pa.Table:
    return pa.table({"bytes": [pc.sum(pc.binary_length(table[side])).as_py() or 0 for side in columns.sides]})


def _sampled(share: float, table: pa.Table) -> pa.Table:
    return table.filter(is_sampled(share, table))


def _with_features(featuriser: Featuriser, columns: Columns, table: pa.Table) -> pa.Table:
    features = arrow.lists(*featuriser.features(*arrow.read_utf8(table, columns)))
    added = {"weight": linear_weights(table), "features": features}
    return arrow.with_columns(table.select(["label", "part", "key", "fold"]), added)


def fit_fold_models(
    rows: Rows, columns: Columns, progress: Progress, labels: list[str] | None = None
) -> LinearModel:
    """Fit a linear model for each fold of any rows that have a label. They fall into folds by their text."""
    progress.step("Reading the rows")
    held = rows.apply(partial(_as_labelled_rows, columns)).materialize(progress)
    tables = list(held.map_batches(_count_labels).tables())
    if not tables:
        raise UsageError("There are no rows to fit on.")
    counts = pa.concat_tables(tables)
    names = pa.array(labels or sorted(counts["label"].unique().to_pylist()), pa.string())
    shape = Columns("text", columns.pair and "pair")
    training = LinearTraining(
        held, sum(counts["rows"].to_pylist()), shape, len(names), partial(_numbers, names)
    )
    fold_models = training.fit(
        training.choose_settings(progress), progress, with_fold_models=True
    ).fold_models
    assert fold_models is not None
    return fold_models


def _as_labelled_rows(columns: Columns, table: pa.Table) -> pa.Table:
    hashes = text_hashes(*arrow.read_utf8(table, columns))
    return pa.table(
        dict(zip(("text", "pair"), table.select(columns.sides).columns, strict=False))
        | {
            "label": read_every_label(table, str(columns.label)),
            "part": np.zeros(len(table), np.int8),
            "key": mixed(hashes),
            "fold": (hashes % FOLDS).astype(np.int8),
            "weight": np.ones(len(table)),
        }
    )


def _count_labels(table: pa.Table) -> pa.Table:
    return arrow.tallied(table.select(["label"]))


def _numbers(names: pa.Array, labels: pa.ChunkedArray) -> Targets:
    return pc.index_in(labels, names).to_numpy().astype(np.int32)


def fit_guide(
    shortener: ShortenerSpec, rows: Rows, columns: Columns, progress: Progress, total: int | None
) -> ShortenerSpec:
    """Only counts or features leave the workers."""
    if shortener.settings.method == "evidence":
        return replace(shortener, guide=EvidenceGuide(fit_fold_models(rows, columns, progress)))
    progress.step("Counting each class's words", total)
    counts = ClassCounts(shortener.tokenizer.size)
    for table in rows.apply(CountTokens(shortener.tokenizer, columns)).tables():
        for label, *arrays in zip(*(table[name] for name in COUNTS.names), strict=True):
            by_fold, cells, document_frequency = (array.values.to_numpy() for array in arrays)
            counts.add(label.as_py(), by_fold, cells, document_frequency)
            progress.advance(int(by_fold.sum()))
    return replace(shortener, guide=counts.guide())
