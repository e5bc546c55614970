"""The sentences of a batch, and the tokens in each."""

from dataclasses import dataclass

import numpy as np
import sentencex

from lengthwise.methods import markup
from lengthwise.methods.tokens import Ints, Tokens


@dataclass(frozen=True, eq=False)
class Sentence:
    text: int  # which of the batch's texts it lies in
    start: int
    end: int
    tokens: Ints  # their places in the batch, without those of tags
    words: str


def row_sentences(tokens: Tokens, keep_tags: bool) -> list[list[Sentence]]:
    """Each row's sentences in order, both sides of a pair together."""
    rows: list[list[Sentence]] = [[] for _ in range(tokens.rows)]
    for number, source in enumerate(tokens.texts):
        plain = source if keep_tags else markup.blank_tags(source)
        places = np.arange(*tokens.bounds[number : number + 2])
        if plain != source:
            in_tag = np.zeros(len(source) + 1, bool)
            for tag in markup.TAG.finditer(source):
                in_tag[tag.start() : tag.end()] = True
            places = places[~(in_tag[tokens.starts[places]] & in_tag[tokens.ends[places] - 1])]
        token_ends = tokens.ends[places]
        for found in sentencex.get_sentence_boundaries("en", plain):
            start, end = markup.trimmed(plain, found["start_index"], found["end_index"])
            first, last = token_ends.searchsorted((start, end), "right")
            if first < last:
                words = " ".join(plain[start:end].split())
                rows[number // tokens.sides].append(Sentence(number, start, end, places[first:last], words))
    return rows
