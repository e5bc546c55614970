"""The `evidence` remedy: the windows of `windows`, each placed on the words that decide its row.

A row is read by a linear model that never saw it, so it can't pick out words that it has memorised.
That model's answer places the windows, and the row's label doesn't. Otherwise the kept words would give
the label away, and validation on such rows would flatter any model.
"""

import numpy as np

from lengthwise.length_bias.remedies.remedy import LabelledBatch
from lengthwise.length_bias.remedies.windows import CutWindows
from lengthwise.linear.clauses import first_tokens, term_evidence
from lengthwise.linear.terms import find_terms
from lengthwise.text.tokens import Scores, Tokens
from lengthwise.text.utf8 import utf8_inputs


class CutEvidence(CutWindows):
    def support(self, batch: LabelledBatch, tokens: Tokens) -> Scores:
        """Say how far each token speaks for its row's likeliest class, against the next likeliest."""
        model, texts, pairs = self.plan.fold_models, batch.texts, batch.pairs
        assert model is not None
        terms, folds = find_terms(texts, pairs), model.folds_of(texts, pairs)
        ranked = np.argsort(-model.logits(*utf8_inputs(texts, pairs), folds), axis=1, kind="stable")
        likeliest, next_likeliest = np.ascontiguousarray(ranked.T[:2])
        evidence = term_evidence(model, texts, pairs, terms, likeliest, next_likeliest, folds)
        places = first_tokens(tokens, terms.texts, terms.starts)
        has_token = places < tokens.bounds[terms.texts + 1]  # the tokenizer may drop a text's last characters
        return np.bincount(places[has_token], evidence[has_token], len(tokens.ids)).astype(np.float32)
