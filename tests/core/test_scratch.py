"""Scratch folders after a kill, and on a full disk."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import cli, topic_rows, write_jsonl

from lengthwise import LengthwiseError
from lengthwise.core.scratch import scratch_array, scratch_folder

HOLDING = """
from pathlib import Path
from lengthwise.core.scratch import ScratchFolder
folder = ScratchFolder()
folder.adopt(Path("elsewhere").absolute())
print(folder.path, flush=True)
input()
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_a_later_run_removes_the_folder_of_a_killed_one_but_not_of_a_living_one(temporary):
    Path("elsewhere").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDING], text=True, **pipes) as other:
        held = Path(other.stdout.readline().strip())
        with scratch_folder() as first, scratch_folder():
            assert held.is_dir() and first.is_dir() and Path("elsewhere").is_dir()
        other.kill()
    assert held.is_dir()
    with scratch_folder():
        assert not held.exists() and not Path("elsewhere").exists()
    assert not list(temporary.iterdir())


def test_an_array_has_its_room_from_the_start_or_is_refused(temporary):
    array = scratch_array((300, 7), np.float32)
    array[-1] += 1
    assert array.sum() == 7
    with pytest.raises(LengthwiseError, match=f"{temporary}, has no room .* TMPDIR"):
        scratch_array((shutil.disk_usage(temporary).total,), np.float32)


def test_a_command_names_a_full_temporary_folder(temporary, monkeypatch, tiny_model):
    def fail(*_, **__):
        raise OSError("442727 requested and 407552 written")

    words = [
        "train",
        write_jsonl("in.jsonl", topic_rows(60)),
        "-o",
        "model",
        "--linear",
        "--model",
        tiny_model(),
    ]
    monkeypatch.setattr(tempfile, "TemporaryFile", fail)
    assert "TMPDIR" not in cli(*words, status=1).stderr
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert f"{temporary}, is full" in cli(*words, status=1).stderr
