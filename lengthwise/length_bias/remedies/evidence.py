"""The `evidence` remedy: like `windows`, but each window is placed on the words that decide the class.

Each row is scored by a linear model that wasn't trained on it, so memorised words can't be picked. The
windows follow that model's prediction and not the row's label. Otherwise the kept words would leak the label,
and validation on such rows would overrate any model.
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
        """Return each token's evidence for its row's likeliest class over the second likeliest."""
        model, texts, pairs = self.plan.fold_models, batch.texts, batch.pairs
        assert model is not None
        terms, folds = find_terms(texts, pairs), model.folds_of(texts, pairs)
        ranked = np.argsort(-model.logits(*utf8_inputs(texts, pairs), folds), axis=1, kind="stable")
        likeliest, next_likeliest = np.ascontiguousarray(ranked.T[:2])
        evidence = term_evidence(model, texts, pairs, terms, likeliest, next_likeliest, folds)
        token_indices = first_tokens(tokens, terms.texts, terms.starts)
        has_token = (
            token_indices < tokens.bounds[terms.texts + 1]
        )  # the tokenizer may drop a text's last characters
        return np.bincount(token_indices[has_token], evidence[has_token], len(tokens.ids)).astype(np.float32)
