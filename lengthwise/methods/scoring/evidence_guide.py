"""What the `evidence` shortening method learns from labelled rows."""

from dataclasses import dataclass

from lengthwise.methods.linear.clauses import evidence_scores
from lengthwise.methods.linear.model import LinearModel
from lengthwise.methods.tokens import Scores, Tokens


@dataclass(frozen=True)
class EvidenceGuide:
    """A linear model for each fold. A row is scored by the model of its own fold, which never saw it."""

    model: LinearModel

    def weigh(self, tokens: Tokens, _: Scores) -> Scores:
        return evidence_scores(self.model, tokens)

    def digest(self) -> str:
        return self.model.digest()
