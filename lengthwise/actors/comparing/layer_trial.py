"""The stage that judges one classifier on text filtered by each layer's attention."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from lengthwise.actors import arrow
from lengthwise.core.columns import Columns
from lengthwise.methods.classifying.description import Description
from lengthwise.methods.model_inputs import Sequences
from lengthwise.methods.scoring.scorers import Scorer, load_scorer, within_paper_limit
from lengthwise.methods.shortener_spec import ShortenerSpec


class LayerTrial:
    """Maps rows to their counts of right answers. The recipe's `layer` is the last one to try."""

    def __init__(
        self,
        recipe: ShortenerSpec,
        keeps: Sequence[float],
        classifier: Description,
        labels: list[str],
        columns: Columns,
        device: str | None,
    ) -> None:
        from lengthwise.methods.classifying.network import Network
        from lengthwise.methods.devices import inference_dtype, pick_device
        from lengthwise.methods.scoring.any_layer import Layers
        from lengthwise.methods.scoring.attention import AttentionScorer

        self.recipe, self.keeps, self.columns = recipe, keeps, columns
        assert classifier.encoder is not None
        self.encoder, self.labels = classifier.encoder, np.array(labels, object)
        settings, own = recipe.settings, pick_device(device)
        layers = Layers(
            settings.model, recipe.tokenizer, settings.layer, own, inference_dtype(own, settings.half)
        )
        scorer: Scorer = AttentionScorer(layers.each, recipe.tokenizer)
        self.by_layer = within_paper_limit(scorer, recipe.tokenizer) if settings.paper else scorer
        self.random = settings.changed(method="random", layer=1)
        self.network = Network.trained(classifier.model, self.encoder.tokenizer, own, settings.half)

    def __call__(self, table: pa.Table) -> pa.Table:
        truths = np.array(table["label"].to_pylist(), object)

        def counted(name: str, keep: float, sequences: Sequences) -> dict[str, object]:
            right = self.labels[self.network.probabilities(sequences).argmax(axis=1)] == truths
            rows = len(table) * (name == "whole")  # each is counted once
            return {"filter": name, "keep": keep, "right": int(right.sum()), "rows": rows}

        tokens = arrow.tokenize(table, self.columns, self.recipe.tokenizer)
        filters = [
            (str(n), self.recipe.settings, scores) for n, scores in enumerate(self.by_layer(tokens), start=1)
        ]
        filters.append(("random", self.random, load_scorer(self.random, self.recipe.tokenizer, None)(tokens)))
        found = [counted("whole", 1.0, self.encoder.texts(*arrow.read_texts(table, self.columns)))]
        for name, settings, scores in filters:
            for keep in self.keeps:
                recipe = replace(self.recipe, settings=settings.changed(keep=keep))
                found.append(
                    counted(
                        name, keep, self.encoder.shortened(recipe.cut(tokens, scores), recipe, tokens.sides)
                    )
                )
        return pa.Table.from_pylist(found)
