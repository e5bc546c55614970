"""What a text holds besides its words: HTML tags and entities, Markdown links and web addresses."""

import html
import re
from html.entities import html5

# Known names only: <mask>, <s> and "a <b and c> d" are the user's text.
BLOCK_TAGS = (
    "article|aside|blockquote|body|br|caption|center|dd|div|dl|dt|figcaption|figure|footer|form|h[1-6]|head"
    "|header|hr|html|li|main|nav|ol|p|pre|section|table|tbody|td|tfoot|th|thead|title|tr|ul"
)
INLINE_TAGS = (
    "a|abbr|audio|b|big|button|cite|code|col|del|em|embed|font|i|iframe|img|input|ins|kbd|label|link|mark"
    "|meta|option|q|script|select|small|source|span|strike|strong|style|sub|sup|svg|textarea|time|tt|u|video|wbr"
)
TAG = re.compile(
    rf"<(?:/?(?:(?P<block>{BLOCK_TAGS})|{INLINE_TAGS})(?:\s[^<>=]*+=[^<>]*+|\s*+/?)|!--[^<>]*--|!doctype[^<>]*+)>",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&(?:amp;){0,2}(#\d{1,7};|#[xX][\da-fA-F]{1,6};|[a-zA-Z][a-zA-Z\d]{1,31};)", re.ASCII)

# Brackets within an address come in pairs, and it ends in no punctuation of the sentence around it.
_PART = r"""[^\s<>(){}\[\]"“”«»、。，！？；：（）「」….,;:!?'’*]"""
_ADDRESS = re.compile(rf"(?:https?://|(?<!\w)www\.)(?:[.,;:!?'*]*+(?:{_PART}++|\((?:{_PART}|[.,'])*+\)))++")
# The label may hold one image, as a badge's does.
_TARGET = r"""\((?P<address>(?:[^\s()]|\([^\s()]*+\))*+)(?:\s++"[^"\n]{0,200}+")?\)"""
_LINK = re.compile(rf"\[(?P<label>(?:[^\[\]]|\[[^\[\]]*+\])*+)\]{_TARGET}")


def entities(text: str) -> list[tuple[int, int, str]]:
    """Return the start, end and character of each HTML entity, even one escaped twice (`&amp;#39;`)."""
    decoded = []
    for entity in _ENTITY.finditer(text):
        if entity[1] in html5 or entity[1][0] == "#":
            decoded.append((*entity.span(), (html.unescape("&" + entity[1]) or " ")[0]))
        elif entity[0].startswith("&amp;"):  # as in "R&amp;D;"
            decoded.append((entity.start(), entity.start(1), "&"))
    return decoded


def addresses(text: str) -> list[tuple[int, int]]:
    """Return the spans of the web addresses in a text."""
    possible = ("/" in text and "://" in text) or "www." in text  # a search for one character is faster
    return [match.span() for match in _ADDRESS.finditer(text)] if possible else []


def links(text: str) -> list[re.Match[str]]:
    """Return Markdown's `[label](address)` links, with those two groups. Nested links come last."""
    if "]" not in text:
        return []
    outer = list(_LINK.finditer(text))
    return outer + [inner for link in outer for inner in _LINK.finditer(text, *link.span("label"))]


def blank_tags(text: str) -> str:
    """Replace HTML tags by white space of the same length: line breaks for block tags, else spaces."""
    return TAG.sub(lambda tag: ("\n" if tag["block"] else " ") * len(tag[0]), text)


def stretches_between_tags(text: str, start: int, end: int) -> list[tuple[int, int]]:
    """Return the spans of `text[start:end]` that remain without tags and the white space around them."""
    edges = [start, *(edge for tag in TAG.finditer(text, start, end) for edge in tag.span()), end]
    stretches = (trimmed(text, *span) for span in zip(edges[0::2], edges[1::2], strict=True))
    return [(first, last) for first, last in stretches if first < last]


def trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    """Return a span without its leading and trailing white space."""
    piece = text[start:end]
    return end - len(piece.lstrip()), start + len(piece.rstrip())
