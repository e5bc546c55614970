"""Opening the pickles of earlier releases, which name modules that have moved since.

`pickle` imports a class's module by name, and so imports `lengthwise` first. That installs a finder, which
makes each old module on demand from the table below. Today's pickles name only `lengthwise.Classifier` and
the other public classes, so the table won't grow. The classes on its right must keep their fields' names.
"""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# For each module of an earlier release: its pickled names, and where each is now.
OLD_MODULES: dict[str, dict[str, str]] = {
    "classification.explaining": {"Explanation": "classification.explanations.Explanation"},
    "classifier": {"_NotFitted": "estimator._NotFitted"},
    "core.settings": {"ShortenSettings": "shortening.settings.ShortenSettings"},
    "core.shortening_settings": {"ShortenSettings": "shortening.settings.ShortenSettings"},
    "methods": {},
    "methods.classifying": {},
    "methods.classifying.explaining": {"Explanation": "classification.explanations.Explanation"},
    "methods.linear": {},
    "methods.linear.clauses": {"EvidenceGuide": "shortening.scoring.evidence_guide.EvidenceGuide"},
    "methods.linear.featuriser": {"Featuriser": "linear.featuriser.Featuriser"},
    "methods.linear.model": {"LinearModel": "linear.model.LinearModel"},
    "methods.recipe": {"Recipe": "shortening.spec.ShortenerSpec"},
    "methods.remedies": {},
    "methods.remedies.plan": {"NoSharedLengthsError": "length_bias.remedies.plan.NoSharedLengthsError"},
    "methods.results": {
        "Shortened": "shortening.results.Shortened",
        "TokenScores": "shortening.results.TokenScores",
    },
    "methods.scoring": {},
    "methods.scoring.guide": {"Guide": "shortening.scoring.guide.Guide"},
    "methods.shortener": {"Shortener": "shortening.shortener.Shortener"},
    "methods.shortener_spec": {"ShortenerSpec": "shortening.spec.ShortenerSpec"},
    "methods.tokenizer": {"_arrived": "networks.tokenizer.Tokenizer"},
}

_PREFIX = "lengthwise."
_STILL_THERE = {"classifier", "core.settings"}  # their `__getattr__` calls `moved_class`


def moved_class(module: str, name: str) -> type:
    path = OLD_MODULES[module.removeprefix(_PREFIX)].get(name)
    if path is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    new_module, _, new_name = path.rpartition(".")
    return getattr(import_module(_PREFIX + new_module), new_name)


class _OldModuleFinder:
    """A finder and loader in the sense of `importlib`."""

    names = frozenset(_PREFIX + name for name in OLD_MODULES.keys() - _STILL_THERE)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in self.names else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(moved_class, module.__name__)


def install_finder() -> None:
    # It goes first, since an upgraded checkout may still have the old folders, with their __pycache__.
    sys.meta_path.insert(0, _OldModuleFinder())
