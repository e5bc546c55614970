"""HTML tags in a text."""

import re

# Known names only: <mask>, <s> and "a <b and c> d" are the user's text.
_BLOCKS = (
    "article|aside|blockquote|body|br|caption|center|dd|div|dl|dt|figcaption|figure|footer|form|h[1-6]|head"
    "|header|hr|html|li|main|nav|ol|p|pre|section|table|tbody|td|tfoot|th|thead|title|tr|ul"
)
_INLINE = (
    "a|abbr|audio|b|big|button|cite|code|col|del|em|embed|font|i|iframe|img|input|ins|kbd|label|link|mark"
    "|meta|option|q|script|select|small|source|span|strike|strong|style|sub|sup|svg|textarea|time|tt|u|video|wbr"
)
TAG = re.compile(
    rf"<(?:/?(?:(?P<block>{_BLOCKS})|{_INLINE})(?:\s[^<>=]*+=[^<>]*+|\s*+/?)|!--[^<>]*--|!doctype[^<>]*+)>",
    re.IGNORECASE,
)


def blank_tags(text: str) -> str:
    """Tags become white space of the same length: a paragraph break for a block, else spaces."""
    return TAG.sub(lambda tag: ("\n" if tag["block"] else " ") * len(tag[0]), text)


def stretches_between_tags(text: str, start: int, end: int) -> list[tuple[int, int]]:
    """The spans of `text[start:end]` that are left without tags and the white space around them."""
    edges = [start, *(edge for tag in TAG.finditer(text, start, end) for edge in tag.span()), end]
    stretches = (trimmed(text, *span) for span in zip(edges[0::2], edges[1::2], strict=True))
    return [(first, last) for first, last in stretches if first < last]


def trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    piece = text[start:end]
    return end - len(piece.lstrip()), start + len(piece.rstrip())
