"""The commands for length bias and their options. Nothing here may be slow to import."""

from lengthwise.core import options as o
from lengthwise.core.command_base import Command
from lengthwise.core.settings import setting
from lengthwise.length_bias.settings import AuditSettings, RebalanceSettings, SkewSettings


class Audit(Command, AuditSettings, o.OverwriteOption, o.LabelledOptions, o.EngineOptions):
    """Check whether the length of a text gives its label away, and what that costs."""

    job = "length_bias.jobs.audit"
    examples = (
        "train.csv",
        "train.csv --model FacebookAI/roberta-base --report audit.html",
        "train.csv --fail-on-bias --quiet",
    )
    report: str | None = setting(None, "Write a page with the plots.", metavar="FILE.html", writes="report")
    fail_on_bias: bool = setting(False, "Exit with status 3 if the verdict is biased.")


class Skew(Command, SkewSettings, o.RowOutputOptions, o.LabelledOptions, o.EngineOptions):
    """Inject length bias by dropping rows, to test a model or a remedy."""

    job = "length_bias.jobs.skew"
    examples = (
        "train.csv -o skewed.csv --overlap 0.5",
        "train.csv -o skewed.csv --lower 60 --upper 125 --model FacebookAI/roberta-base",
    )


class Rebalance(Command, RebalanceSettings, o.AddedColumnOptions, o.LabelledOptions, o.EngineOptions):
    """Remove length bias from training rows. May rewrite the text. Adds source_row and edit.

    Set test rows aside first: they should stay as they are.
    """

    job = "length_bias.jobs.rebalance"
    examples = (
        "train.csv -o balanced.csv",
        "train.csv -o balanced.csv --method ends --seed 1",
        "complaints.csv -o balanced.csv --method evidence",
        "train.csv -o weighted.csv --method reweight",
        "train.csv -o balanced.csv --method mlm --rounds 2 --replace",
    )
