"""What a sentence encoder is given of a row, and the features that its embeddings make."""

from dataclasses import dataclass

import numpy as np

from lengthwise.actors import Forward
from lengthwise.classification.batch import Texts
from lengthwise.classification.explanations import spans_of_tokens
from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Ints, Mask
from lengthwise.networks.row_encoder import EncodedRows, RowEncoder
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.results import Span
from lengthwise.text.tokens import interleave


@dataclass(frozen=True)
class EmbeddingInputs:
    """How texts are encoded: each on its own, after the prefix, and truncated at the tokenizer's limit."""

    tokenizer: Tokenizer
    prefix: str = ""

    def encode(self, texts: Texts) -> EncodedRows:
        prefixed = [self.prefix + (text or "") for text in texts]
        return RowEncoder(self.tokenizer, self.tokenizer.limit).texts(prefixed, None)

    @property
    def prefix_length(self) -> int:
        """Count the tokens before a text, which some models leave out of their pooling."""
        if not self.prefix:
            return 0
        return len(self.tokenizer.template(1).special_ids[0]) + int(self.tokenizer.count([self.prefix])[0])

    def added_tokens(self, texts_per_row: int) -> int:
        """Say how many more tokens a row has here than as one sequence without a prefix."""
        return texts_per_row * int(self.encode([""]).lengths[0]) - self.tokenizer.template(texts_per_row).size

    def features(self, texts: Texts, pairs: Texts | None, forward: Forward) -> tuple[Floats, Ints, Mask]:
        """Return each row's features, its tokens that were read, and whether it was cut.

        A linear head can't compare a pair's embeddings, so it also gets their difference and their product.
        """
        distinct: dict[str | None, int] = {}
        numbers = np.array([distinct.setdefault(text, len(distinct)) for text in interleave(texts, pairs)])
        numbers = numbers.reshape(len(texts), -1)
        encoded = self.encode(list(distinct))
        features, *others = forward(encoded)[numbers.T]
        for other in others:
            sizes = np.sqrt(np.square(features).mean(axis=1, keepdims=True)) + 1e-12
            features = np.hstack([features, other, np.abs(features - other), features * other / sizes])
        return features, encoded.lengths[numbers].sum(axis=1), encoded.cut[numbers].any(axis=1)

    def spans_read(self, texts: Texts, pairs: Texts | None) -> list[list[Span]]:
        tokens = self.tokenizer.tokenize(texts, pairs)
        room = self.tokenizer.limit - int(self.encode([""]).lengths[0])
        return spans_of_tokens(tokens, tokens.first(np.minimum(np.diff(tokens.bounds), room))[1])
