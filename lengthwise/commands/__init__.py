"""The table of batch commands, and `run_job`, through which every caller runs one.

A command's options are in its feature's `commands.py`.

- `multilingual`: choosing multilingual models where the default ones can't read the input
"""

from importlib import import_module
from typing import TYPE_CHECKING

from lengthwise.classification.commands import CheckLabels, Evaluate, Export, Predict, Train
from lengthwise.compare.commands import (
    CompareAugmentation,
    CompareLayers,
    CompareModels,
    CompareRemedies,
    CompareShortening,
)
from lengthwise.core.command_base import Command
from lengthwise.core.progress import Progress
from lengthwise.generation.commands import Augment, EvaluateGenerated, Generate, TrainGenerator
from lengthwise.jobs.commands import Inspect
from lengthwise.labelling.commands import Label
from lengthwise.length_bias.commands import Audit, Rebalance, Skew
from lengthwise.shortening.commands import Shorten

# The keys are the names of the Python functions.
COMMANDS: dict[str, type[Command]] = {
    "shorten": Shorten,
    "inspect": Inspect,
    "train": Train,
    "predict": Predict,
    "evaluate": Evaluate,
    "check_labels": CheckLabels,
    "export": Export,
    "label": Label,
    "audit": Audit,
    "skew": Skew,
    "rebalance": Rebalance,
    "train_generator": TrainGenerator,
    "generate": Generate,
    "augment": Augment,
    "evaluate_generated": EvaluateGenerated,
    "compare_models": CompareModels,
    "compare_shortening": CompareShortening,
    "compare_layers": CompareLayers,
    "compare_remedies": CompareRemedies,
    "compare_augmentation": CompareAugmentation,
}

if TYPE_CHECKING:
    from lengthwise.reports.result import Result


def run_job(options: Command, progress: Progress, lazy: bool = False) -> "Result":
    """Run a command's job. With `lazy`, rows that aren't written come back as a Ray dataset."""
    from lengthwise.commands.multilingual import with_fitting_models
    from lengthwise.core.scratch import explaining_full_disk
    from lengthwise.jobs.run import Run

    with explaining_full_disk():
        run = Run(options, progress, lazy)
        run.options = options = with_fitting_models(run)
        result: Result = import_module(f"lengthwise.{options.job}").run(options, run)
    result.update(run.facts())
    return result
