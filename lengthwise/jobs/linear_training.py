"""Labelled rows on an engine, as the linear model's trainer reads them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.labelled_rows import is_sampled, linear_weights
from lengthwise.core.arrays import bounds_of
from lengthwise.core.columns import Columns
from lengthwise.core.progress import Progress
from lengthwise.engines.base import Rows
from lengthwise.engines.machine import training_threads, usable_cores
from lengthwise.linear.constants import Floats
from lengthwise.linear.featuriser import Featuriser
from lengthwise.linear.fitting import LinearFit, train_linear
from lengthwise.linear.rows import TextRows
from lengthwise.linear.spool import FeatureRows
from lengthwise.linear.tuning import sample_share


@dataclass(frozen=True)
class LinearTraining:
    """Feeds rows with the columns of `actors.labelled_rows` to the linear model's trainer.

    Workers send back only the features, and the texts of a sample. `on_batch` is called with each batch,
    without its texts, in the order of the out-of-fold logits.
    """

    rows: Rows
    count: int
    columns: Columns
    classes: int
    targets: Callable[[pa.ChunkedArray], np.ndarray]
    on_batch: Callable[[pa.Table], None] | None = None

    def run(
        self,
        progress: Progress,
        class_weights: Floats | None = None,
        with_fold_models: bool = False,
        one_way_folds: bool = False,
    ) -> LinearFit:
        return train_linear(
            self,
            class_weights=class_weights,
            with_fold_models=with_fold_models,
            one_way_folds=one_way_folds,
            progress=progress,
            threads=training_threads(usable_cores()),
        )

    def sample(self) -> TextRows:
        sizes = pa.concat_tables(self.rows.map_batches(partial(_text_bytes, self.columns)).tables())
        share = sample_share(self.count, pc.sum(sizes["bytes"]).as_py())
        sample = pa.concat_tables(self.rows.map_batches(partial(_sampled, share)).tables())
        texts, pairs = arrow.read_utf8(sample, self.columns)
        targets, folds = self.targets(sample["label"]), sample["fold"].to_numpy()
        return TextRows(texts, pairs, targets, self.classes, folds, linear_weights(sample))

    def features(self, featuriser: Featuriser) -> Iterator[FeatureRows]:
        for table in self.rows.apply(partial(_with_features, featuriser, self.columns)).tables():
            if self.on_batch is not None:
                self.on_batch(table)
            bounds, features = bounds_of(arrow.list_lengths(table["features"])), arrow.flat(table["features"])
            targets = self.targets(table["label"])
            yield FeatureRows(bounds, features, targets, table["fold"].to_numpy(), table["weight"].to_numpy())


def _text_bytes(columns: Columns, table: pa.Table) -> pa.Table:
    return pa.table(
        {"bytes": [pc.sum(pc.binary_length(table[side])).as_py() or 0 for side in columns.text_inputs]}
    )


def _sampled(share: float, table: pa.Table) -> pa.Table:
    return table.filter(is_sampled(share, table))


def _with_features(featuriser: Featuriser, columns: Columns, table: pa.Table) -> pa.Table:
    features = arrow.lists(*featuriser.features(*arrow.read_utf8(table, columns)))
    added = {"weight": linear_weights(table), "features": features}
    return arrow.with_columns(table.select(["label", "part", "key", "fold"]), added)
