"""Machine code is kept between runs, and no state of its cache gives an error or a stale answer."""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numba.core.codegen
import pytest

from lengthwise.core import compiling
from lengthwise.core.progress import Progress, on_screen

HEADER = "from lengthwise.core.compiling import compiled\n"
CALLEE = HEADER + "OFFSET = {offset}\n@compiled(inline='always')\ndef scaled(x):\n    return {factor} * x\n"
CALLER = HEADER + "from callee import OFFSET, scaled\n@compiled\ndef f(x):\n    return scaled(x) + OFFSET\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import the modules afresh, as a new process does. Return f(10), and whether it had to compile."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(compiling, "user_cache_dir", lambda *_, **__: tmp_path / "home")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def once(factor=2, offset=1):
        Path("callee.py").write_text(CALLEE.format(factor=factor, offset=offset))
        Path("caller.py").write_text(CALLER)
        compiling._file_digest.cache_clear()
        function = import_module("caller").f
        answer = function(10)
        del sys.modules["caller"], sys.modules["callee"]
        return answer, bool(function.stats.cache_misses)

    return once


def test_it_compiles_once_and_again_when_another_module_changes(run):
    assert [run(), run()] == [(21, True), (21, False)]
    assert run(factor=3) == (31, True)
    assert run(factor=3, offset=2) == (32, True)


@pytest.mark.parametrize("damage", [lambda _: b"", lambda code: code[:999] + bytes(99) + code[1098:]])
def test_a_damaged_file_is_replaced(run, damage):
    run()
    (file,) = Path("__pycache__").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(21, True), (21, False)]


def test_each_processor_has_its_file(run, monkeypatch):
    run()
    with monkeypatch.context() as other:
        other.setattr(numba.core.codegen.CPUCodegen, "magic_tuple", lambda _: ("x86_64", "another", ""))
        assert run() == (21, True)
    assert run() == (21, False)


def test_folders_that_cannot_be_written_cost_one_compilation(run):
    Path("__pycache__").touch()
    Path("home").touch()
    assert [run(), run()] == [(21, True), (21, False)]
    # Code that another user could have written is never run.
    Path(f"lengthwise-compiled-{os.getuid()}").chmod(0o777)
    assert [run(), run()] == [(21, True), (21, True)]


def test_the_user_is_told_once(run):
    notices, progress = [], Progress()
    progress.notice = notices.append
    compiling._announce_once.cache_clear()
    with on_screen(progress):
        run()
        run(factor=3)
    assert len(notices) == 1 and "Compiling" in notices[0]
