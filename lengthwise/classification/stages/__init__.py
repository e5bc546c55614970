"""The stages. To add one, write a module that names its `Stage` as `STAGE`, and list it in `STAGES`."""

from importlib import import_module

from lengthwise.classification.stages.base import Stage
from lengthwise.core.errors import UsageError
from lengthwise.core.training_settings import STAGES


def stage_class(name: str) -> type[Stage]:
    if name not in STAGES:  # it may come from a model's record
        raise UsageError(f"This model has a stage {name!r}, which this lengthwise lacks. Upgrade lengthwise.")
    return import_module(f"{__name__}.{name}").STAGE
