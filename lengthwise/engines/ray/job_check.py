"""Runs on a cluster before a submitted job. It needs only what Ray itself does."""

import json
import sys
from importlib.metadata import PackageNotFoundError, version

from packaging.requirements import Requirement

ANSWER = "lengthwise-lacks "


def lacking(requirements: list[str]) -> dict[str, str | None]:
    """Map each unmet requirement to its installed version, or to None if it is not installed."""
    found: dict[str, str | None] = {}
    for written in requirements:
        requirement = Requirement(written)
        try:
            if not requirement.specifier.contains(installed := version(requirement.name), prereleases=True):
                found[written] = installed
        except PackageNotFoundError:
            found[written] = None
    return found


if __name__ == "__main__":
    print(ANSWER + json.dumps({"python": sys.version_info[:2], "packages": lacking(sys.argv[1:])}))
