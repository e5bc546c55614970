"""The name under which the pickles of earlier releases look for `ShortenerSpec`. Nothing imports it."""

from lengthwise.methods.shortener_spec import ShortenerSpec

Recipe = ShortenerSpec
