"""The stages that run a trained classifier, and count its answers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.encoding import stored_sequences
from lengthwise.actors.lengths import tallied
from lengthwise.actors.process import assigned_device
from lengthwise.core.columns import Columns
from lengthwise.methods.classifying.description import Description

PREDICTED, CONFIDENCE = arrow.INTERNAL + "predicted", arrow.INTERNAL + "confidence"


class Classify:
    def __init__(self, description: Description, half: bool) -> None:
        from lengthwise.methods.classifying.network import Network
        from lengthwise.methods.devices import pick_device

        device = pick_device(assigned_device())
        self.network = Network.trained(description.model, description.encoder.tokenizer, device, half)

    def __call__(self, table: pa.Table) -> pa.Table:
        probabilities = self.network.probabilities(stored_sequences(table))
        table = arrow.without_internal(table).append_column(PREDICTED, pa.array(probabilities.argmax(axis=1)))
        return table.append_column(CONFIDENCE, pa.array(probabilities.max(axis=1)))


def prediction_fields(description: Description, prefix: str) -> list[pa.Field]:
    kind = pa.int64() if description.integer_labels else pa.string()
    return [pa.field(prefix + "prediction", kind), pa.field(prefix + "score", pa.float64())]


class NamePredictions:
    """A row without any text gets no prediction."""

    def __init__(self, description: Description, columns: Columns, prefix: str) -> None:
        self.fields, self.columns = prediction_fields(description, prefix), columns
        self.labels = pa.array(description.labels).cast(self.fields[0].type)

    def __call__(self, table: pa.Table) -> pa.Table:
        missing = np.all([table[side].is_null().to_numpy() for side in self.columns.sides], axis=0)
        predictions = self.labels.take(pa.array(table[PREDICTED].to_numpy(), mask=missing))
        scores = pa.array(table[CONFIDENCE].to_numpy().astype(np.float64).round(6), mask=missing)
        table = arrow.without_internal(table)
        return table.append_column(self.fields[0], predictions).append_column(self.fields[1], scores)


def prediction_counts(column: str, table: pa.Table) -> dict[str, float]:
    counts = pc.value_counts(table[column].drop_null()).to_pylist()
    return {f"prediction {entry['values']}": entry["counts"] for entry in counts}


def count_answers(table: pa.Table) -> pa.Table:
    """Rows for each true label, length and predicted class."""
    return tallied(table.select(["label", "length", PREDICTED]).rename_columns({PREDICTED: "predicted"}))
