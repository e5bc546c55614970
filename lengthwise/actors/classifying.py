"""The stages that run a trained classifier of any kind, and name its answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.encoding import CUT, READ, stored_sequences, tokens_read
from lengthwise.actors.linear import LINEAR_LOGITS, ROUTED
from lengthwise.core.columns import Columns
from lengthwise.methods.classifying.description import Description
from lengthwise.methods.classifying.explaining import Evidence, linear_evidence, transformer_evidence
from lengthwise.methods.classifying.metrics import softmax

PREDICTED, PROBABILITIES, TOKENS_READ, EVIDENCE = (
    arrow.INTERNAL + name for name in ("predicted", "probabilities", "tokens_read", "evidence")
)
_EVIDENCE = pa.list_(
    pa.struct(
        {
            "text": pa.string(),
            "start": pa.int32(),
            "end": pa.int32(),
            "side": pa.string(),
            "weight": pa.float64(),
        }
    )
)


class Classify:
    """It follows `Encode` or `Route`, and explains its answers if they have said what is read."""

    def __init__(self, description: Description, half: bool, device: str | None = None) -> None:
        self.model = description
        self.network: Any = description.encoder and description.network(device, half)

    def __call__(self, table: pa.Table) -> pa.Table:
        if self.model.linear is None:
            routed, probabilities = (
                np.ones(len(table), bool),
                self.network.probabilities(stored_sequences(table)),
            )
        else:
            routed, logits = table[ROUTED].to_numpy(), arrow.matrix(table[LINEAR_LOGITS]).astype(np.float64)
            if self.model.cascade and routed.any():
                own = self.network.logits(stored_sequences(table.filter(routed)))
                logits[routed] = self.model.cascade.mix([logits[routed], own])
            probabilities = softmax(logits).astype(np.float32)
        added = {
            PREDICTED: pa.array(probabilities.argmax(axis=1)),
            PROBABILITIES: arrow.rows_of(probabilities),
            ROUTED: pa.array(routed),
            TOKENS_READ: pa.array(tokens_read(table)),
            CUT: table[CUT],
        }
        if READ in table.column_names:
            added[READ] = table[READ]
            added[EVIDENCE] = pa.array(
                self._evidence(table[READ].to_pylist(), routed, probabilities), _EVIDENCE
            )
        return arrow.with_columns(arrow.without_internal(table), added)

    def _evidence(
        self, read: list[Any], routed: np.ndarray, probabilities: np.ndarray
    ) -> list[list[Evidence]]:
        def sides(rows: np.ndarray) -> tuple[list[str], list[str] | None]:
            texts, *pairs = ([read[row][side]["source"] for row in rows] for side in range(len(read[0])))
            return texts, pairs[0] if pairs else None

        found, model = dict[int, list[Evidence]](), self.model
        if model.linear and len(rows := np.flatnonzero(~routed)):
            found.update(zip(rows, linear_evidence(model.linear, *sides(rows)), strict=True))
        if model.encoder and len(rows := np.flatnonzero(routed)):
            spans = [side["spans"] for row in rows for side in read[row]]
            own = transformer_evidence(
                self.network.logits, model.encoder, *sides(rows), spans, probabilities[rows]
            )
            found.update(zip(rows, own, strict=True))
        return [found[row] for row in range(len(read))]


def stored_probabilities(table: pa.Table, columns: Columns) -> np.ndarray:
    """Row by class. A row without any text has NaN."""
    found = arrow.matrix(table[PROBABILITIES]).astype(np.float64)
    found[np.all([table[side].is_null().to_numpy() for side in columns.sides], axis=0)] = np.nan
    return found


def answered_by(table: pa.Table) -> np.ndarray:
    return np.where(table[ROUTED].to_numpy(), "transformer", "linear")


def by_label(probabilities: np.ndarray, labels: list[str], distinct: list[str]) -> np.ndarray:
    """A label map can give several classes one label."""
    if labels == distinct:
        return probabilities
    return probabilities @ (np.array(labels, object)[:, None] == np.array(distinct, object))


@dataclass(frozen=True)
class NamePredictions:
    """A row without any text gets no prediction."""

    labels: list[str]
    fields: dict[str, pa.Field]  # by their names without a prefix
    columns: Columns

    @classmethod
    def of(
        cls, model: Description, columns: Columns, prefix: str, scores: bool, explain: bool
    ) -> "NamePredictions":
        kinds = {
            "prediction": pa.int64() if model.integer_labels else pa.string(),
            "score": pa.float64(),
            "scores": pa.struct(dict.fromkeys(model.labels, pa.float64())) if scores else None,
            "answered_by": pa.string() if explain or model.was_cascade else None,
            "evidence": _EVIDENCE if explain else None,
        }
        fields = {name: pa.field(prefix + name, kind) for name, kind in kinds.items() if kind is not None}
        return cls(model.labels, fields, columns)

    def __call__(self, table: pa.Table) -> pa.Table:
        probabilities = stored_probabilities(table, self.columns)
        missing, labels = (
            np.isnan(probabilities[:, 0]),
            pa.array(self.labels).cast(self.fields["prediction"].type),
        )
        values = {
            "prediction": labels.take(pa.array(table[PREDICTED].to_numpy(), mask=missing)),
            "score": pa.array(probabilities.max(axis=1).round(6), mask=missing),
            "answered_by": pa.array(answered_by(table), mask=missing),
        }
        if "scores" in self.fields:
            distinct = list(dict.fromkeys(self.labels))
            each = np.ascontiguousarray(by_label(probabilities, self.labels, distinct).round(6).T)
            values["scores"] = pa.StructArray.from_arrays(list(each), distinct, mask=pa.array(missing))
        if "evidence" in self.fields:
            values["evidence"] = table[EVIDENCE]
        added = {field.name: values[name] for name, field in self.fields.items()}
        return arrow.with_columns(
            arrow.without_internal(table), added | {name: table[name] for name in (CUT, ROUTED)}
        )


def prediction_counts(column: str, table: pa.Table) -> dict[str, float]:
    counts = pc.value_counts(table[column].drop_null()).to_pylist()
    routed = table[ROUTED].filter(table[column].is_valid())
    return {f"prediction {entry['values']}": entry["counts"] for entry in counts} | {
        "rows_cut": pc.sum(table[CUT]).as_py() or 0,
        "routed": pc.sum(routed).as_py() or 0,
    }


def only_answers(table: pa.Table) -> pa.Table:
    return table.select(["label", "key", "length", PREDICTED, PROBABILITIES, ROUTED, TOKENS_READ, CUT])
