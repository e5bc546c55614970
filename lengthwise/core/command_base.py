"""What every batch command declares besides its options."""

import re
from typing import ClassVar

from lengthwise.core.settings import Settings


class Command(Settings):
    """A subclass's docstring is its command's help."""

    job: ClassVar[str]  # the module whose `run` does the work
    examples: ClassVar[tuple[str, ...]]
    arguments: ClassVar[tuple[str, ...]] = ("data",)  # given on the command line without a flag
    reads_labels: ClassVar[bool] = True  # of IN, if it has a label column
    only_evaluates: ClassVar[bool] = False  # then nothing is learnt from its labels

    @classmethod
    def command_name(cls) -> str:
        """Return the name that users type: `CheckLabels` is check-labels, and `CompareLayers` is compare
        layers.
        """
        return "-".join(re.findall("[A-Z][a-z]*", cls.__name__)).lower().replace("compare-", "compare ")
