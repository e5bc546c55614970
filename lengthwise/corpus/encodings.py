"""Which encoding a text has."""

import codecs
import re
from collections.abc import Sequence

from charset_normalizer import from_bytes

UTF8 = "utf-8"

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: UTF8,
}
# A Latin text has too few bytes past ASCII for charset-normalizer, which then picks code pages at random.
_LATIN = ("cp1252", "cp1250", "mac-roman")
_OTHERS = [
    "cp1251",
    "koi8_r",
    "cp1253",
    "cp1255",
    "cp1256",
    "cp874",
    "cp932",
    "euc_jp",
    "gb18030",
    "big5",
    "cp949",
]
# What another Latin code page leaves in a word: a capital, a symbol or a control character.
_ODD = re.compile(r"[a-z][À-ÖØ-ÞŒŠŽŸ]|[a-z][³¹¼½¾¿¡¬¶±ˆ˜‰†‡ƒ¥][a-z]|[\ufffd\x80-\x9f]")


def wide_or_marked(head: bytes) -> str | None:
    """The encoding that a file's first bytes leave no doubt about."""
    if marked := next((name for mark, name in _MARKS.items() if head.startswith(mark)), None):
        return marked
    even, odd = head[:1024:2].count(0), head[1:1024:2].count(0)
    if max(even, odd) > len(head[:1024]) / 4 > 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def encoding_of(lines: Sequence[bytes]) -> str | None:
    """From lines that hold bytes past ASCII. None if they don't tell."""
    valid = sum(line.decode(UTF8, "ignore").encode() == line for line in lines)
    if valid >= 0.3 * len(lines):  # other encodings are hardly ever valid UTF-8
        return UTF8
    sample = b"\n".join(lines)
    runs = re.findall(rb"[\x80-\xff]+", sample)
    high = sum(map(len, runs))
    if high > max(len(runs), 0.8 * len(re.findall(rb"[a-zA-Z]", sample))) or _mostly_words(runs):
        best = from_bytes(sample, cp_isolation=_OTHERS).best() if high >= 24 else None
        return None if best is None else codecs.lookup(best.encoding).name
    oddities = [len(_ODD.findall(sample.decode(name, "replace"))) / len(runs) for name in _LATIN]
    if oddities[0] > 0.1 and min(oddities) < oddities[0] / 4:
        return _LATIN[oddities.index(min(oddities))]
    return _LATIN[0]


def _mostly_words(runs: list[bytes]) -> bool:
    return sum(len(run) >= 5 for run in runs) > 0.3 * len(runs)
