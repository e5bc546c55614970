"""The linear model's featuriser in plain Python, on strings and without hashes."""

import math
import unicodedata
from collections import Counter

import regex

from lengthwise.text.markup import TAG

INVISIBLE = regex.compile(
    r"(?V1)[\p{Default_Ignorable_Code_Point}\p{Cf}\u0640\u0610-\u061a\u064b-\u0652\u0656-\u065f\u0670"
    r"\u06d6-\u06dc\u06df-\u06e4[\p{Hebrew}&&\p{Mn}]]"
)
MARK = r"[\p{M}\p{Emoji_Modifier}]"
LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー\p{M}]]"
TERM = regex.compile(rf"(?V1)(?P<word>(?:{LETTER}{MARK}*)+(?:'{MARK}*(?:{LETTER}{MARK}*)+)*)|[^ ]{MARK}*")
RESPELT = str.maketrans("ı’‘´`ʼ“”„", "i'''''\"\"\"")


def folded(data):
    text = regex.sub(r"[\udc80-\udcff]", "\ufffd", data.decode("utf-8", "surrogateescape"))
    text = TAG.sub(" ", text).translate(RESPELT)
    text = "".join(unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", c).casefold()) for c in text)
    text = INVISIBLE.sub("", regex.sub(r"[\s\p{Cc}\u200b]", " ", text.translate(RESPELT)))
    return regex.sub(rf"(?<=[α-ω]){MARK}+|(?<=i)\u0307+", "", text)


def terms(data):
    """Each term's letters, with their marks in order, and whether it is a word."""
    found = []
    for term in TERM.finditer(folded(data)):
        letters = [(letter[0], *sorted(letter[1:])) for letter in regex.findall(rf"(?s).{MARK}*", term[0])]
        found.append((tuple(letters), term["word"] is not None))
    return found


def features(featuriser, text, pair=None):
    """Each feature's count, in the order of their first occurrence."""
    sides = [terms(side) for side in (text, pair) if side is not None]
    longest = featuriser.phrase_terms if pair is None else min(featuriser.phrase_terms, 2)
    found = []
    for number, side in enumerate(sides):
        shared = [pair is not None and term in sides[1 - number] for term in side]
        marked = ["start", *((term, number, is_shared) for term, is_shared in zip(side, shared, strict=True))]
        for at, (letters, is_word) in enumerate(side):
            found += [tuple(marked[at + 2 - size : at + 2]) for size in range(1, min(longest, at + 2) + 1)]
            if longest == 3 and len(side) >= 120 and at >= len(side) - 40:
                found.append(("ending", letters))
            if pair is not None and at == len(side) - 1:
                found.append(("lacking", number, min(shared.count(False), 6)))
            if featuriser.letters and is_word:
                padded = (" ", *letters, " ")
                for start in range(len(padded)):
                    ends = range(start + 3, min(start + 5, len(padded)) + 1)
                    found += [("run", padded[start:end], number, shared[at]) for end in ends]
    return Counter(found)


def scores(model, entries):
    """One row's scores, from its entries of `Featuriser.features`."""
    places = {feature: place for place, feature in enumerate(model.features.tolist(), 1)}
    values = [(places.get(entry % 2**24, 0), 1 + math.log(entry >> 24)) for entry in entries.tolist()]
    length = math.hypot(*(value * model.idf[place] for place, value in values)) or 1
    return sum(value * model.weights[0, place] for place, value in values) / length + model.intercepts[0]
