"""Normalising UTF-8 text (case folding and NFKD), so that all spellings of a word get the same features.

A normalised character (a "letter") is 32 bits: its kind, and its code point plus a hash of each combining
mark on it. A lookup table holds the normal form of every code point, and is filled in when a character is
first seen. Stored models depend on all of this.
"""

import sys
import threading
import unicodedata
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from lengthwise.core.compiling import compiled
from lengthwise.text.markup import BLOCK_TAGS, INLINE_TAGS
from lengthwise.text.utf8 import Utf8Texts

Bytes = NDArray[np.uint8]
Letters = NDArray[np.uint32]

KIND_SHIFT = 29
# A SINGLE is a term by itself. The entry of SEVERAL points to a list of letters, which ends with 0.
_UNSEEN, SPACE, LETTER, SINGLE, APOSTROPHE, _MARK, IGNORED, _SEVERAL = range(8)
VALUE = (1 << KIND_SHIFT) - 1
_CODE_POINTS = sys.maxunicode + 1
_REPLACEMENT = 0xFFFD
_MAX_LETTERS_A_BYTE = 6  # the ligature U+FDFA has 3 bytes and 18 letters
_SEARCH_CHUNK = 256  # bytes

_ARABIC_VOWELS = r"\u0610-\u061a\u064b-\u0652\u0656-\u065f\u0670\u06d6-\u06dc\u06df-\u06e4"
_KINDS = {
    SPACE: regex.compile(r"[\s\p{Cc}\u200b]"),
    # U+0640 is Arabic's tatweel.
    IGNORED: regex.compile(
        rf"(?V1)[\p{{Default_Ignorable_Code_Point}}\p{{Cf}}\u0640{_ARABIC_VOWELS}[\p{{Hebrew}}&&\p{{Mn}}]]"
    ),
    _MARK: regex.compile(r"[\p{M}\p{Emoji_Modifier}]"),
    APOSTROPHE: regex.compile("'"),
    SINGLE: regex.compile(
        r"[\W\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
    ),
    LETTER: regex.compile(r"\w"),
}
_PLAIN_FORMS = str.maketrans("ı’‘´`ʼ“”„", "i'''''\"\"\"")


def _entry(character: str) -> int:
    kind = next(kind for kind, members in _KINDS.items() if members.match(character))
    value = ord(character) * 0x9E3779B1 & VALUE if kind == _MARK else ord(character)
    return kind << KIND_SHIFT | value


_DOT_ABOVE, _LETTER_I = _entry("\u0307"), _entry("i")
_FIRST_GREEK, _LAST_GREEK = _entry("α"), _entry("ω")
_BLANK = _entry(" ")


class _Table:
    """The normal form of each code point, followed by the lists for those that expand to several letters."""

    def __init__(self) -> None:
        self.entries = np.zeros(_CODE_POINTS + (1 << 17), np.uint32)
        self._used, self._lock = _CODE_POINTS, threading.Lock()
        self.learn([*range(128), _REPLACEMENT])

    def learn(self, codes: list[int]) -> None:
        with self._lock:
            for code in codes:
                if self.entries[code] == _UNSEEN:
                    self.entries[code] = self._folded(chr(code))

    def _folded(self, character: str) -> int:
        plain = unicodedata.normalize("NFKD", character.translate(_PLAIN_FORMS))
        plain = unicodedata.normalize("NFKD", plain.casefold()).translate(_PLAIN_FORMS)
        if len(plain) == 1:
            return _entry(plain)
        first = self._used
        self._used += len(plain) + 1
        self.entries[first : self._used - 1] = [_entry(part) for part in plain]
        return _SEVERAL << KIND_SHIFT | first


_TABLE = _Table()


def table_for(*text_inputs: Utf8Texts | None) -> Letters:
    """Return the lookup table, after adding every character of these texts to it."""
    for texts in text_inputs:
        if texts is not None:
            _learn_characters(texts.data[texts.bounds[0] : texts.bounds[-1]])
    return _TABLE.entries


def encoded(text: str) -> Bytes:
    """Return one text's UTF-8 bytes, after adding its characters to the lookup table."""
    data = np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)
    if not text.isascii():
        _learn_characters(data)
    return data


def _learn_characters(data: Bytes) -> None:
    position = 0
    while True:
        code, position = _next_unseen(data, position, _TABLE.entries)
        if code < 0:
            return
        _TABLE.learn([code])


@compiled
def _next_unseen(data: Bytes, start: int, table: Letters) -> tuple[int, int]:
    """Return the next code point that the table lacks, and its position; or -1."""
    for first in range(start, len(data), _SEARCH_CHUNK):
        chunk, bits = data[first : first + _SEARCH_CHUNK], 0
        for at in range(len(chunk)):
            bits |= chunk[at]
        if bits >= 0x80:
            for at in range(first, first + len(chunk)):
                if data[at] >= 0xC2:
                    code, _ = decode(data, at)
                    if table[code] == _UNSEEN:
                        return code, at
    return -1, 0


@compiled
def decode(data: Bytes, at: int) -> tuple[int, int]:
    """Return the code point at a position, and its number of bytes. Each byte of bad UTF-8 is U+FFFD."""
    code: Any = np.int64(data[at])
    if code < 0x80:
        return code, 1
    size, min_code = (2, 0x80) if code < 0xE0 else (3, 0x800) if code < 0xF0 else (4, 0x10000)
    if code < 0xC2 or code > 0xF4 or at + size > len(data):
        return _REPLACEMENT, 1
    code &= 0x7F >> size
    for later in range(at + 1, at + size):
        if data[later] & 0xC0 != 0x80:
            return _REPLACEMENT, 1
        code = code << 6 | data[later] & 0x3F
    if code < min_code or code >= _CODE_POINTS or 0xD800 <= code <= 0xDFFF:
        return _REPLACEMENT, 1
    return code, size


def _packed(name: str) -> int:
    """Pack a name of up to ten letters and digits into one number, six bits to each."""
    return sum((ord(letter) & 63 ^ 32) << 6 * index for index, letter in enumerate(reversed(name)))


_TAG_NAMES = np.array(
    [
        _packed(name)
        for name in f"{BLOCK_TAGS}|{INLINE_TAGS}".replace("h[1-6]", "h1|h2|h3|h4|h5|h6").split("|")
    ]
)
_DOCTYPE = np.frombuffer(b"doctype", np.uint8)
_OPEN, _CLOSE, _SLASH, _EQUALS, _BANG, _DASH = b"<>/=!-"
_IS_PLAIN = (np.arange(256) < 0x80) & (np.arange(256) != _OPEN)


@compiled
def _tag_size(data: Bytes, start: int) -> int:
    """Return the size in bytes of the HTML tag at `start`, or 0. It matches what `markup.TAG` does."""
    end, has_value = start + 1, False
    while end < len(data) and data[end] != _OPEN and data[end] != _CLOSE:
        has_value |= data[end] == _EQUALS
        end += 1
    if end == len(data) or data[end] == _OPEN:
        return 0
    at, size = start + 1, end + 1 - start
    if data[at] == _BANG:
        is_comment, is_doctype = size >= 7, size >= 10
        for offset in range(2):
            is_comment = is_comment and data[at + 1 + offset] == _DASH and data[end - 1 - offset] == _DASH
        for offset in range(len(_DOCTYPE)):
            is_doctype = is_doctype and data[at + 1 + offset] | 32 == _DOCTYPE[offset]
        return size if is_comment or is_doctype else 0
    if data[at] == _SLASH:
        at += 1
    name, is_known = 0, False
    while name < 1 << 54 and (97 <= data[at] | 32 <= 122 or 49 <= data[at] <= 57):
        name = name << 6 | (data[at] | 32) & 63 ^ 32
        at += 1
    for number in range(len(_TAG_NAMES)):
        is_known |= name == _TAG_NAMES[number]
    name_end = at
    while data[at] == 32 or 9 <= data[at] <= 13:
        at += 1
    is_bare = at == end or (at + 1 == end and data[at] == _SLASH)
    return size if is_known and (is_bare or (has_value and at > name_end)) else 0


@compiled
def fold(data: Bytes, table: Letters) -> tuple[Letters, Letters]:
    """Return a text's normalised letters, with a space at each end, and the byte position of each.

    An HTML tag becomes a space.
    """
    capacity = _MAX_LETTERS_A_BYTE * len(data) + 2
    letters, positions = np.empty(capacity, np.uint32), np.empty(capacity, np.uint32)
    letters[0], count, at = _BLANK, 1, 0
    while at < len(data):
        # A run of plain ASCII is copied. Unsigned indices skip numba's check for negative ones.
        shift = count - at
        while at < len(data) and _IS_PLAIN[data[np.uint64(at)]]:
            letters[np.uint64(at + shift)], positions[np.uint64(at + shift)] = table[data[np.uint64(at)]], at
            at += 1
        count = at + shift
        if at == len(data):
            break
        code, size = decode(data, at)
        tag_size = _tag_size(data, at) if code == _OPEN else 0
        if tag_size:
            code, size = 32, tag_size
        is_list = table[code] >> KIND_SHIFT == _SEVERAL
        index = table[code] & VALUE if is_list else code
        while table[index]:
            letter, last = np.int64(table[index]), letters[count - 1]
            if letter >> KIND_SHIFT == _MARK and last >> KIND_SHIFT == SPACE:
                letter = SINGLE << KIND_SHIFT | letter & VALUE
            if letter >> KIND_SHIFT == _MARK:
                # Greek capitals go without accents, and Turkish İ is the capital of a plain i.
                if not (_FIRST_GREEK <= last <= _LAST_GREEK or (last == _LETTER_I and letter == _DOT_ABOVE)):
                    letters[count - 1] = last & ~VALUE | (last + letter) & VALUE  # in any order of marks
            elif letter >> KIND_SHIFT != IGNORED:
                letters[count], positions[count] = letter, at
                count += 1
            if not is_list:
                break
            index += 1
        at += size
    letters[count] = _BLANK
    return letters[: count + 1], positions
