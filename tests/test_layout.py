"""What the import rules in pyproject.toml can't say about the package's layout."""

import ast
import pkgutil
from graphlib import TopologicalSorter
from importlib.util import find_spec
from pathlib import Path

import grimp
import pytest

import lengthwise
from lengthwise.commands import COMMANDS

PACKAGE = Path(lengthwise.__file__).parent
SUBPACKAGES = sorted(path.parent for path in PACKAGE.glob("*/**/__init__.py"))


def test_no_files_import_each_other_in_a_circle():
    """The graph includes imports under `TYPE_CHECKING`, and those inside functions."""
    graph = grimp.build_graph("lengthwise", cache_dir=None)
    assert graph.direct_import_exists(importer="lengthwise", imported="lengthwise.classifier")
    assert graph.direct_import_exists(importer="lengthwise.functions", imported="lengthwise.reports.notebook")
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    TopologicalSorter(imports).prepare()  # a CycleError names the files of a circle


def test_no_module_hides_a_public_function():
    """Importing a module `lengthwise.train` would put it in the place of the function."""
    modules = {module.name for module in pkgutil.iter_modules([str(PACKAGE)])}
    assert modules & set(lengthwise.__all__) == {"pipelines"}


def test_every_command_names_its_job_and_is_named_like_its_function():
    for name, command in COMMANDS.items():
        assert find_spec(f"lengthwise.{command.job}"), name
        assert command.command_name().replace("-", "_").replace(" ", "_") == name


@pytest.mark.parametrize("folder", SUBPACKAGES, ids=lambda folder: folder.relative_to(PACKAGE).as_posix())
def test_a_packages_docstring_names_each_of_its_files(folder):
    docstring = ast.get_docstring(ast.parse((folder / "__init__.py").read_text(encoding="utf-8")))
    names = [module.name + "/" * module.ispkg for module in pkgutil.iter_modules([str(folder)])]
    assert [name for name in names if f"`{name}`" not in docstring] == []
