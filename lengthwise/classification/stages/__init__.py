"""The stages. To add one, write a module that names its `Stage` as `STAGE`, and list it in `STAGES`.

- `base`: what a classifier asks of each stage
- `linear`: a linear model of n-grams
- `embeddings/`: a frozen sentence encoder under a linear head
- `transformer/`: a fine-tuned network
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
