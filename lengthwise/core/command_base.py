"""What every batch command declares besides its options."""

from typing import ClassVar

from lengthwise.core.settings import Settings


class Command(Settings):
    job: ClassVar[str]
    examples: ClassVar[tuple[str, ...]]
    arguments: ClassVar[tuple[str, ...]] = ("data",)  # given on the command line without a flag
