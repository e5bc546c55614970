"""Evaluating one classifier on text shortened by each layer's attention."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.classification.batch import TextBatch
from lengthwise.classification.inference import StageRunner
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.columns import Columns
from lengthwise.shortening.scoring.scorers import Scorer, load_scorer, within_paper_limit
from lengthwise.shortening.spec import ShortenerSpec


class LayerTrial:
    """A step that counts a batch's correct predictions for each layer and keep rate.

    It tries every layer up to the shortener's `layer`, and also the whole text and random shortening.
    """

    def __init__(
        self,
        shortener: ShortenerSpec,
        keep_rates: Sequence[float],
        classifier: ClassifierSpec,
        labels: list[str],
        columns: Columns,
        device: str | None,
    ) -> None:
        from lengthwise.networks.devices import inference_dtype, pick_device
        from lengthwise.shortening.scoring.any_layer import Layers
        from lengthwise.shortening.scoring.attention import AttentionScorer

        self.shortener, self.keep_rates, self.columns = shortener, keep_rates, columns
        self.labels = np.array(labels, object)
        settings, chosen = shortener.settings, pick_device(device)
        layers = Layers(
            settings.model,
            shortener.tokenizer,
            settings.layer,
            chosen,
            inference_dtype(chosen, settings.half),
        )
        scorer: Scorer = AttentionScorer(layers.each, shortener.tokenizer)
        self.by_layer = within_paper_limit(scorer, shortener.tokenizer) if settings.paper else scorer
        self.random = settings.changed(method="random", layer=1)
        self.runner = StageRunner(classifier, settings.half or None, device)

    def __call__(self, table: pa.Table) -> pa.Table:
        y_true, whole, spec = table["label"].to_numpy(), TextBatch.of(table, self.columns), self.runner.spec

        def count_correct(name: str, keep: float, batch: TextBatch) -> dict[str, object]:
            predicted = spec.task.flags(spec.decision.predictions(self.runner.answer(batch)[0].probabilities))
            correct = (predicted & (y_true[:, None] == self.labels)).any(axis=1)
            rows = len(table) if name == "whole" else 0  # so that progress counts each row once
            return {"filter": name, "keep": keep, "right": int(correct.sum()), "rows": rows}

        tokens = arrow.tokenize(table, self.columns, self.shortener.tokenizer)
        filters = [
            (str(n), self.shortener.settings, scores)
            for n, scores in enumerate(self.by_layer(tokens), start=1)
        ]
        filters.append(
            ("random", self.random, load_scorer(self.random, self.shortener.tokenizer, None)(tokens))
        )
        counts = [count_correct("whole", 1.0, whole)]
        for name, settings, scores in filters:
            for keep in self.keep_rates:
                shortener = replace(self.shortener, settings=settings.changed(keep=keep))
                shortened = replace(whole, shortener=shortener, shortened=shortener.cut(tokens, scores))
                counts.append(count_correct(name, keep, shortened))
        return pa.Table.from_pylist(counts)
