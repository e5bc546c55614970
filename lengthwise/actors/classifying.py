"""The stages that run a trained classifier, and count its answers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import arrow
from lengthwise.actors.encoding import stored_sequences
from lengthwise.core.columns import Columns
from lengthwise.methods.classifying.description import Description

PREDICTED, _PROBABILITIES = arrow.INTERNAL + "predicted", arrow.INTERNAL + "probabilities"


class Classify:
    def __init__(self, description: Description, half: bool, device: str | None) -> None:
        from lengthwise.methods.classifying.network import Network
        from lengthwise.methods.devices import pick_device

        self.network = Network.trained(
            description.model, description.encoder.tokenizer, pick_device(device), half
        )

    def __call__(self, table: pa.Table) -> pa.Table:
        probabilities = self.network.probabilities(stored_sequences(table))
        table = arrow.without_internal(table).append_column(PREDICTED, pa.array(probabilities.argmax(axis=1)))
        by_row = pa.FixedSizeListArray.from_arrays(probabilities.reshape(-1), probabilities.shape[1])
        return table.append_column(_PROBABILITIES, by_row)


def stored_probabilities(table: pa.Table, columns: Columns) -> np.ndarray:
    """Row by class. A row without any text has NaN."""
    found = arrow.flat(table[_PROBABILITIES]).astype(np.float64).reshape(len(table), -1)
    found[np.all([table[side].is_null().to_numpy() for side in columns.sides], axis=0)] = np.nan
    return found


def prediction_fields(description: Description, prefix: str) -> list[pa.Field]:
    kind = pa.int64() if description.integer_labels else pa.string()
    return [pa.field(prefix + "prediction", kind), pa.field(prefix + "score", pa.float64())]


class NamePredictions:
    """A row without any text gets no prediction."""

    def __init__(self, description: Description, columns: Columns, prefix: str) -> None:
        self.fields, self.columns = prediction_fields(description, prefix), columns
        self.labels = pa.array(description.labels).cast(self.fields[0].type)

    def __call__(self, table: pa.Table) -> pa.Table:
        best = stored_probabilities(table, self.columns).max(axis=1).round(6)
        predictions = self.labels.take(pa.array(table[PREDICTED].to_numpy(), mask=np.isnan(best)))
        scores = pa.array(best, from_pandas=True)
        table = arrow.without_internal(table)
        return table.append_column(self.fields[0], predictions).append_column(self.fields[1], scores)


def prediction_counts(column: str, table: pa.Table) -> dict[str, float]:
    counts = pc.value_counts(table[column].drop_null()).to_pylist()
    return {f"prediction {entry['values']}": entry["counts"] for entry in counts}


def count_answers(table: pa.Table) -> pa.Table:
    """Rows for each true label, length and predicted class."""
    return arrow.tallied(
        table.select(["label", "length", PREDICTED]).rename_columns({PREDICTED: "predicted"})
    )
