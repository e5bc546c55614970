"""The stages of the linear model, and those that hand its hard rows to a cascade's transformer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.actors.encoding import CUT, stored_weights, with_read, with_sequences, without_texts
from lengthwise.actors.labelled_rows import ADDED, TEST, TRAIN, read_every_label
from lengthwise.core.columns import Columns
from lengthwise.methods.classifying.cascade import Curriculum, Reading, margins
from lengthwise.methods.classifying.description import Description
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.classifying.explaining import spans_read
from lengthwise.methods.linear.fitting import FeatureRows, Fitted
from lengthwise.methods.linear.model import text_folds
from lengthwise.methods.linear.terms import features_of
from lengthwise.methods.model_inputs import Sequences
from lengthwise.methods.results import Shortened
from lengthwise.methods.tokens import bounds_of

LINEAR_LOGITS, ROUTED, READING = (arrow.INTERNAL + name for name in ("linear_logits", "routed", "reading"))


def to_features(columns: Columns, as_labelled_rows: bool, table: pa.Table) -> pa.Table:
    """Labelled rows bring their folds and weights. Any others fall into folds by their text."""
    sides, own = arrow.read_texts(table, columns), as_labelled_rows and "fold" in table.column_names
    weights = stored_weights(table) if own else None
    return pa.table(
        {
            "features": arrow.lists(*features_of(*sides)),
            "label": pa.array(read_every_label(table, str(columns.label)), pa.string()),
            "fold": table["fold"] if own else text_folds(*sides),
            "weight": np.ones(len(table), np.float32) if weights is None else weights,
            ADDED: table[ADDED] if own and ADDED in table.column_names else np.zeros(len(table), bool),
        }
    )


def feature_rows(tables: Iterable[pa.Table], labels: list[str]) -> Iterator[FeatureRows]:
    """From the tables of `to_features`. A label that isn't among `labels` takes the next class number."""
    numbers = {label: number for number, label in enumerate(labels)}
    for table in tables:
        yield FeatureRows(
            bounds_of(arrow.list_lengths(table["features"])),
            arrow.flat(table["features"]),
            np.array(
                [numbers.setdefault(label, len(numbers)) for label in table["label"].to_pylist()], np.int32
            ),
            table["fold"].to_numpy(),
            table["weight"].to_numpy(),
            table[ADDED].to_numpy(),
        )


@dataclass(frozen=True)
class Route:
    """Adds the linear model's logits and, for the rows that a cascade hands on, the transformer's inputs."""

    model: Description
    columns: Columns
    explain: bool

    def __call__(self, table: pa.Table) -> pa.Table:
        linear, cascade, encoder = self.model.linear, self.model.cascade, self.model.encoder
        assert linear is not None
        sides = arrow.read_texts(table, self.columns)
        logits = linear.logits_of(*sides)
        routed = cascade.routes(logits) if cascade else np.zeros(len(table), bool)
        lengths, cut = np.zeros(len(table), np.int64), np.zeros(len(table), bool)
        sequences, spans = Sequences(lengths, np.zeros(0, np.int32), np.zeros(0, np.int8)), {}
        if cascade and encoder and routed.any():
            hard = arrow.read_texts(table.filter(routed), self.columns)
            shortened: Sequence[Shortened | None] = [None] * len(hard[0])
            if self.model.whole_text:
                encoded = encoder.texts(*hard)
                cut[routed] = encoded.cut
            else:
                encoded, shortened = cascade.reading.encode(encoder, linear, *hard)
                encoder = cascade.reading.encoder(encoder)
            lengths[routed], sequences = encoded.lengths, encoded
            if self.explain:
                count = len(self.columns.sides)
                texts = np.flatnonzero(np.repeat(routed, count)).tolist()
                spans = dict(zip(texts, spans_read(encoder, *hard, shortened), strict=True))
        table = with_sequences(table, Sequences(bounds_of(lengths), sequences.ids, sequences.types))
        table = arrow.with_columns(table, {LINEAR_LOGITS: arrow.rows_of(logits), ROUTED: routed, CUT: cut})
        return with_read(table, *sides, spans) if self.explain else table


@dataclass(frozen=True)
class CrossScore:
    """Drops the test rows, and adds the linear logits. A training row's come from its fold's model."""

    fitted: Callable[[], Fitted]
    columns: Columns

    def __call__(self, table: pa.Table) -> pa.Table:
        fitted, table = self.fitted(), table.filter(table["part"].to_numpy() != TEST)
        training = table["part"].to_numpy() == TRAIN
        own, others = table.filter(training), table.filter(~training)
        logits = [
            fitted.fold_models.logits_of(*arrow.read_texts(own, self.columns), own["fold"].to_numpy()),
            fitted.model.logits_of(*arrow.read_texts(others, self.columns)),
        ]
        return pa.concat_tables([own, others]).append_column(LINEAR_LOGITS, arrow.rows_of(np.vstack(logits)))


@dataclass(frozen=True)
class EncodeHardRows:
    """Keeps the rows that the curriculum has a reading for, as the transformer's inputs."""

    curriculum: Curriculum
    encoder: Encoder
    fitted: Callable[[], Fitted]
    columns: Columns

    def __call__(self, table: pa.Table) -> pa.Table:
        chosen = self.curriculum.assign(arrow.matrix(table[LINEAR_LOGITS]), table["key"].to_numpy())
        models, parts = self.fitted().fold_models, []
        for number, reading in enumerate(self.curriculum.readings):
            own = table.filter(chosen == number)
            sides = arrow.read_texts(own, self.columns)
            parts.append(
                with_sequences(own, reading.encode(self.encoder, models, *sides, own["fold"].to_numpy())[0])
            )
        return without_texts(pa.concat_tables(parts))


class TryReadings:
    """For each reading, the transformer's logits on the rows below its threshold, with their keys."""

    def __init__(
        self, model: Description, thresholds: dict[Reading, float], columns: Columns, device: str | None
    ) -> None:
        self.model, self.thresholds, self.columns = model, thresholds, columns
        self.network = model.network(device, None)

    def __call__(self, table: pa.Table) -> pa.Table:
        assert self.model.encoder and self.model.linear
        sureness, parts = margins(arrow.matrix(table[LINEAR_LOGITS])), []
        for number, (reading, threshold) in enumerate(self.thresholds.items()):
            own = table.filter(sureness < threshold)
            encoded, _ = reading.encode(
                self.model.encoder, self.model.linear, *arrow.read_texts(own, self.columns)
            )
            logits = arrow.rows_of(self.network.logits(encoded))
            parts.append(pa.table({READING: np.full(len(own), number), "key": own["key"], "logits": logits}))
        return pa.concat_tables(parts)
