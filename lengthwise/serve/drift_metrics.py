"""The measures of drift in `/metrics`: how the latest classified texts differ from the held-out rows."""

import json
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
from prometheus_client.core import GaugeMetricFamily

from lengthwise.classification.drift import CHARACTERS_READ, Profile, output_values
from lengthwise.serve.schemas import ClassifyBody

WINDOW_TEXTS = 1000

_GAUGES = {
    "distance": "The share of the latest texts that would have to change, to be like the held-out rows.",
    "input": "The measure's mean over the latest texts.",
    "held_out": "The measure's mean over the model's held-out rows.",
    "drifted": "1 if the measure clearly differs, and otherwise 0.",
}


class DriftMetrics:
    """A Prometheus collector. A request only notes its rows, and they are measured when metrics are read."""

    def __init__(self, profile: Profile, labels: Sequence[str] | None) -> None:
        """A regressor has no `labels`."""
        self.profile, self.labels = profile, labels
        self.latest: deque[tuple[str, int, bytes]] = deque(maxlen=WINDOW_TEXTS)

    def add(self, body: ClassifyBody, results: Sequence[bytes]) -> None:
        if not body.whole_text:  # the held-out rows were read in the model's usual way
            for text, result in zip(body.inputs, results, strict=True):
                self.latest.append((text[:CHARACTERS_READ], len(text), result))

    def collect(self) -> Iterator[GaugeMetricFamily]:
        rows = [(start, length, json.loads(result)) for start, length, result in self.latest]
        rows = [row for row in rows if row[2]["answered_by"]]
        yield GaugeMetricFamily("lengthwise_drift_texts", "The latest texts that are compared.", len(rows))
        if not rows:
            return
        starts, lengths, results = zip(*rows, strict=True)
        outputs = np.array([list(result["scores"].values()) or [result["label"]] for result in results])
        is_answered = np.array([result["label"] is not None for result in results])
        values = {
            **output_values(outputs, is_answered, self.labels is None),
            **self.profile.text_values(starts),
            "lengths": np.array(lengths),
        }
        measures = self.profile.compared(self.profile.totals(values), self.labels or [])["measures"]
        for name, description in _GAUGES.items():
            gauge = GaugeMetricFamily(f"lengthwise_drift_{name}", description, labels=["measure"])
            for measure, figures in measures.items():
                if measure != "labels" or name in ("distance", "drifted"):  # labels have no mean
                    gauge.add_metric([measure], figures[name])
            yield gauge
