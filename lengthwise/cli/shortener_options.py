"""From a command's options to the shortener that they describe."""

from pathlib import Path
from typing import Any

from lengthwise.core.errors import UsageError
from lengthwise.core.settings import ShortenSettings
from lengthwise.corpus.workspace import check_target, target_path
from lengthwise.methods.recipe import GUIDE_FILE, SETTINGS_FILE, Recipe


def recipe_from(saved: str | None, keep: float | None, max_tokens: int | None, **options: Any) -> Recipe:
    """A saved shortener, whose budget alone can be changed, or else a new one."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    if saved is None:
        return Recipe.prepare(ShortenSettings.of(keep=keep, max_tokens=max_tokens, **given))
    recipe = Recipe.load(saved, keep, max_tokens)
    asked = recipe.settings.changed(**given)
    if changed := [name for name in given if getattr(asked, name) != getattr(recipe.settings, name)]:
        raise UsageError(
            f"The shortener in {saved} has another {', '.join(changed)}. Only its budget can be changed: "
            "leave out that option, or --shortener."
        )
    return recipe


def check_shortener_target(name: str | None, overwrite: bool) -> Path | None:
    if name is None:
        return None
    folder = target_path(name)
    if folder.is_file():
        raise UsageError(f"{name} is a file. --save-shortener takes a folder.")
    check_target(
        folder, [], overwrite, lambda found: {p.name for p in found.iterdir()} <= {SETTINGS_FILE, GUIDE_FILE}
    )
    return folder
