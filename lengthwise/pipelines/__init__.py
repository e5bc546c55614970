"""Each command as a function over a `ray.data.Dataset`. Call `lengthwise.connect()` before making one."""

from lengthwise.pipelines.shortening import shorten

__all__ = ["shorten"]
