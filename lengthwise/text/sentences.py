"""The sentences of a batch, and the tokens in each."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import regex
import sentencex

from lengthwise.core.arrays import Ints
from lengthwise.text import markup
from lengthwise.text.characters import unescaped
from lengthwise.text.languages import Language, likely_languages
from lengthwise.text.tokens import Tokens

_WINDOW, _OVERLAP = 8_000, 100  # characters: the splitter's time grows with the square of its text
_EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}★☆--©®™]\p{GCB=Extend}*+\u200d?"
_SMILEY = r"(?:[:;=]['-]?(?:[()]++|[DPp/])|<3++|\^_?\^)(?!\w)"
_TRAILING_EMOJI = regex.compile(rf"(?:[^\S\n]*+(?:{_EMOJI}|{_SMILEY}))++", regex.V1)
_EMOJI_AFTER_TEXT = regex.compile(rf"(?={_EMOJI})(?<=\S[^\S\n]{{0,3}})", regex.V1)
_NUMBER_AND_DOT = re.compile(r"\. (?<=\d\. )")
_WORD_AND_NUMBER = re.compile(r"(\w+) \d{1,3}$")


@dataclass(frozen=True, eq=False)
class Sentence:
    text: int  # which of the batch's texts it lies in
    start: int
    end: int
    tokens: Ints  # their indices in the batch, without those of tags
    words: str


def row_sentences(tokens: Tokens, keep_tags: bool) -> list[list[Sentence]]:
    """Return each row's sentences in order. For a pair, they include those of both texts."""
    rows: list[list[Sentence]] = [[] for _ in range(tokens.rows)]
    for number, source in enumerate(tokens.texts):
        plain = source if keep_tags else markup.blank_tags(source)
        indices = np.arange(*tokens.bounds[number : number + 2])
        if plain != source:
            in_tag = np.zeros(len(source) + 1, bool)
            for tag in markup.TAG.finditer(source):
                in_tag[tag.start() : tag.end()] = True
            indices = indices[~(in_tag[tokens.starts[indices]] & in_tag[tokens.ends[indices] - 1])]
        token_ends = tokens.ends[indices].astype(np.int64)  # or else every search would convert them all
        for start, end in sentence_spans(plain):
            first, last = token_ends.searchsorted((start, end), "right")
            if first < last:
                words = " ".join(unescaped(plain[start:end])[0].split())
                rows[number // tokens.texts_per_row].append(
                    Sentence(number, start, end, indices[first:last], words)
                )
    return rows


def unbroken_spans(text: str) -> list[tuple[int, int]]:
    """Return the spans in which no sentence or clause may end: links, and ordinals such as "3. Mai"."""
    spans = markup.addresses(text) + [link.span() for link in markup.links(text)]
    dots = [dot.start() for dot in _NUMBER_AND_DOT.finditer(text)]
    if dots and (cues := likely_languages(text)[0].ordinal_after):
        before = (_WORD_AND_NUMBER.search(text, max(0, dot - 20), dot) for dot in dots)
        spans += [(match.end(), match.end() + 3) for match in before if match and match[1].lower() in cues]
    return spans


def trailing_emoji(text: str) -> list[int]:
    """Return the positions of the emoji that follow text on their line, and so belong to that text."""
    return [] if text.isascii() else [emoji.start() for emoji in _EMOJI_AFTER_TEXT.finditer(text)]


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Return each sentence's start and end. No link is split, and an emoji joins the sentence before it."""
    decoded, origins = unescaped(text)
    barred = np.zeros(len(decoded) + 1, bool)
    for start, end in unbroken_spans(decoded):
        barred[start + 1 : end] = True
    edges = [0]
    for start in _sentence_starts(decoded, likely_languages(decoded)[0]):
        if start > edges[-1] and not barred[start]:
            # At the head of a line, an emoji is more likely a bullet.
            before = decoded[edges[-1] : start]
            emoji = "\n" not in before[len(before.rstrip()) :] and _TRAILING_EMOJI.match(decoded, start)
            edges.append(emoji.end() if emoji else start)
    edges.append(len(decoded))
    spans = (markup.trimmed(decoded, *span) for span in pairwise(edges))
    kept = [(start, end) for start, end in spans if start < end]
    return kept if origins is None else [(int(origins[start]), int(origins[end])) for start, end in kept]


def _sentence_starts(text: str, language: Language) -> list[int]:
    starts: list[int] = []
    at = 0
    while at < len(text):
        sentences = sentencex.get_sentence_boundaries(language.code, text[at : at + _WINDOW])
        in_window = [at + sentence["start_index"] for sentence in sentences[1:]]
        starts += in_window
        if at + _WINDOW >= len(text):
            break
        # The next window begins with the sentence that this one cut off, unless that is very long.
        at = in_window[-1] if in_window and in_window[-1] > at + _WINDOW // 2 else at + _WINDOW - _OVERLAP
    return starts
