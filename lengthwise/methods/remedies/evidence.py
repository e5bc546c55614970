"""The `evidence` remedy: the windows of `windows`, each placed where its row's label finds most support.

A row is read by a linear model that never saw it, so it can't pick out words that it has memorised.
All classes are searched alike, or else a window's strength would be the next shortcut.
"""

import numpy as np

from lengthwise.methods.linear.clauses import first_tokens
from lengthwise.methods.linear.model import text_folds
from lengthwise.methods.linear.terms import find_terms
from lengthwise.methods.remedies.remedy import Batch
from lengthwise.methods.remedies.windows import CutWindows
from lengthwise.methods.tokens import Scores, Tokens


class CutEvidence(CutWindows):
    def support(self, batch: Batch, tokens: Tokens) -> Scores:
        """How far each token speaks for its row's label, against the likeliest other class."""
        model, folds = self.plan.fold_models, text_folds(batch.texts, batch.pairs)
        assert model is not None
        terms = find_terms(batch.texts, batch.pairs)
        logits = model.logits(terms, folds)
        logits[np.arange(len(logits)), batch.classes] = -np.inf
        evidence = model.evidence(terms, batch.classes, logits.argmax(axis=1), folds)
        texts = np.repeat(np.arange(len(tokens.sources)), np.diff(terms.bounds))
        places = first_tokens(tokens, texts, terms.starts)
        own = places < tokens.bounds[texts + 1]  # the tokenizer may drop a text's last characters
        return np.bincount(places[own], evidence[own], len(tokens.ids)).astype(np.float32)
