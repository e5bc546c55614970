"""What the `evidence` shortening method learns from labelled rows."""

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from lengthwise.core.arrays import Ints
from lengthwise.linear.clauses import evidence_scores, texts_and_pairs_of
from lengthwise.linear.model import LinearModel
from lengthwise.shortening.scoring.fitted_rows import FittedRows
from lengthwise.text.tokens import Scores, Tokens
from lengthwise.text.utf8 import utf8_inputs

if TYPE_CHECKING:
    from lengthwise.linear.fitting import LinearFit


@dataclass(frozen=True)
class EvidenceGuide:
    """The linear models that score clauses. A training row is scored by the model of its fold.

    `fitted_rows` explains why. A guide that was saved without `fitted_rows` scores every row that way.
    """

    model: LinearModel  # one for each fold
    full_model: LinearModel | None = None  # fitted on all folds, for new rows
    fitted_rows: FittedRows | None = None

    @classmethod
    def of(cls, fitted: "LinearFit", hashes: Ints) -> Self:
        """Make a guide from a fit with one-way folds, and the `text_hashes` of its rows."""
        assert fitted.fold_models is not None
        fitted_rows = FittedRows()
        fitted_rows.add(hashes)
        return cls(fitted.fold_models, fitted.model, fitted_rows)

    def weigh(self, tokens: Tokens, _: Scores) -> Scores:
        if self.full_model is None or self.fitted_rows is None:
            return evidence_scores(self.model, tokens)
        from lengthwise.linear.hashing import text_hashes  # lazy import: numba is slow to import

        is_fitted = self.fitted_rows.contains(text_hashes(*utf8_inputs(*texts_and_pairs_of(tokens))))
        scores = np.zeros(len(tokens.ids), np.float32)
        for model, rows in ((self.model, is_fitted), (self.full_model, ~is_fitted)):
            if rows.any():
                some, their_tokens = tokens.of_rows(rows)
                scores[their_tokens] = evidence_scores(model, some)
        return scores

    def digest(self) -> str:
        if self.full_model is None or self.fitted_rows is None:
            return self.model.digest()
        models = self.model.digest() + self.full_model.digest()
        return hashlib.sha256(models.encode() + self.fitted_rows.bits.tobytes()).hexdigest()[:16]
