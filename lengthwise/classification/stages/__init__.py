"""The stages. To add one, write a module of its name, and list that in `STAGES`.

The module names its `Stage` class as `STAGE`, and has a function `fit(context)` that trains it.
"""

from importlib import import_module
from types import ModuleType

from lengthwise.classification.settings import STAGES
from lengthwise.classification.stages.base import Stage
from lengthwise.core.errors import UsageError


def stage_class(name: str) -> type[Stage]:
    return stage_module(name).STAGE


def stage_module(name: str) -> ModuleType:
    if name not in STAGES:  # it may come from a model's record
        raise UsageError(f"This model has a stage {name!r}, which this lengthwise lacks. Upgrade lengthwise.")
    return import_module(f"{__name__}.{name}")
