"""The `evidence` remedy: the windows of `windows`, each placed where its row's label finds most support.

A row is read by a linear model that never saw it, so it can't pick out words that it has memorised.
All classes are searched alike, or else a window's strength would be the next shortcut.
"""

import numpy as np

from lengthwise.methods.linear.clauses import first_tokens, term_evidence
from lengthwise.methods.linear.terms import find_terms
from lengthwise.methods.remedies.remedy import Batch
from lengthwise.methods.remedies.windows import CutWindows
from lengthwise.methods.tokens import Scores, Tokens
from lengthwise.methods.utf8 import utf8_sides


class CutEvidence(CutWindows):
    def support(self, batch: Batch, tokens: Tokens) -> Scores:
        """Say how far each token speaks for its row's label, against the likeliest other class."""
        model, texts, pairs = self.plan.fold_models, batch.texts, batch.pairs
        assert model is not None
        terms, folds = find_terms(texts, pairs), model.folds_of(texts, pairs)
        logits = model.logits(*utf8_sides(texts, pairs), folds)
        logits[np.arange(len(logits)), batch.classes] = -np.inf
        evidence = term_evidence(model, texts, pairs, terms, batch.classes, logits.argmax(axis=1), folds)
        places = first_tokens(tokens, terms.texts, terms.starts)
        has_token = places < tokens.bounds[terms.texts + 1]  # the tokenizer may drop a text's last characters
        return np.bincount(places[has_token], evidence[has_token], len(tokens.ids)).astype(np.float32)
