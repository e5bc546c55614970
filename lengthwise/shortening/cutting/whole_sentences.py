"""The cutter for `similarity`: whole sentences, dropped in the order of their scores."""

import re
from dataclasses import dataclass
from itertools import count

import numpy as np

from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.cutting.cut import Cut, budgets, joined_as_written, tokens_to_drop
from lengthwise.shortening.results import Span
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.text import markup
from lengthwise.text.sentences import Sentence, row_sentences
from lengthwise.text.tokens import Scores, Tokens


@dataclass
class _Row:
    kept: set[Sentence]
    droppable: list[Sentence]  # the last is dropped first

    def drop(self, tokens: int) -> None:
        while tokens > 0 and self.can_drop:
            sentence = self.droppable.pop()
            self.kept.remove(sentence)
            tokens -= len(sentence.tokens)

    @property
    def can_drop(self) -> bool:
        return bool(self.droppable) and len(self.kept) > 1


def cut_sentences(tokens: Tokens, scores: Scores, settings: ShortenSettings, tokenizer: Tokenizer) -> Cut:
    """Drop each row's sentences in order of score, until it fits its budget or no more can go."""
    texts, texts_per_row = tokens.texts, tokens.texts_per_row
    limits = budgets(settings, np.diff(tokens.row_bounds)).tolist()
    cut = Cut([""] * len(texts), [[] for _ in texts], np.zeros(len(texts), np.int64))
    for number, sentences in enumerate(row_sentences(tokens, keep_tags=settings.paper)):
        row_texts = slice(number * texts_per_row, (number + 1) * texts_per_row)
        protected = {
            text: _protected(texts[text], settings.protect) for text in range(row_texts.start, row_texts.stop)
        }
        droppable = [each for each in sentences if not any(protected[each.text][each.start : each.end])]
        droppable.sort(key=lambda sentence: scores[sentence.tokens[0]], reverse=not settings.lowest)
        row = _Row(set(sentences), droppable)
        excess = sum(len(sentence.tokens) for sentence in sentences) - limits[number]
        for attempt in count():  # again only if the kept sentences take more tokens once joined
            row.drop(tokens_to_drop(int(excess), attempt))
            for text in range(row_texts.start, row_texts.stop):
                kept = [sentence for sentence in sentences if sentence.text == text and sentence in row.kept]
                cut.texts[text], cut.spans[text] = _rebuilt(texts[text], kept, keep_tags=settings.paper)
            cut.token_counts[row_texts] = tokenizer.count(cut.texts[row_texts])
            excess = cut.token_counts[row_texts].sum() - limits[number]
            if excess <= 0 or not row.can_drop:
                break
    if settings.paper:
        bounds, ids = tokenizer.encode(cut.texts)
        cut.token_ids = [part.tolist() for part in np.split(ids, bounds[1:-1])]
    return cut


def _protected(text: str, patterns: tuple[str, ...]) -> bytearray:
    """Mark each character that one of the patterns matches."""
    covered = bytearray(len(text) if patterns else 0)
    for match in (match for pattern in patterns for match in re.finditer(pattern, text)):
        covered[match.start() : match.end()] = b"\1" * len(match[0])
    return covered


def _rebuilt(source: str, sentences: list[Sentence], keep_tags: bool) -> tuple[str, list[Span]]:
    spans = [(sentence.start, sentence.end) for sentence in sentences]
    if not keep_tags:
        spans = [stretch for span in spans for stretch in markup.stretches_between_tags(source, *span)]
    return joined_as_written(source, spans), spans
