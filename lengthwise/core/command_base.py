"""What every batch command declares besides its options."""

from typing import ClassVar

from lengthwise.core.settings import Settings


class Command(Settings):
    """A subclass's docstring is its command's help."""

    job: ClassVar[str]  # the module whose `run` does the work
    examples: ClassVar[tuple[str, ...]]
    arguments: ClassVar[tuple[str, ...]] = ("data",)  # given on the command line without a flag
