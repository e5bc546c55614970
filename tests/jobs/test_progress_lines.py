"""What a log shows of a job's steps, and the notice of the time left."""

from types import SimpleNamespace

import pytest

from lengthwise.core import progress
from lengthwise.reports import terminal


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    for module in (progress, terminal):
        monkeypatch.setattr(module, "time", clock)
    return clock


def test_no_steps_line_is_printed_twice_and_a_count_names_its_step(clock, capsys):
    log = terminal.TerminalProgress()
    for step in [("Loading",), ("Loading",), ("Classifying", 9), ("Saving",), ("Classifying", 9)]:
        log.step(*step)
    clock.now = 60
    log.advance(4)
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["Loading", "Classifying: 9 rows", "Saving", "Classifying: 4/9 rows"]


@pytest.mark.parametrize(
    ("seconds_a_step", "done", "expected"),
    [(0.05, 0, None), (0.5, 900, None), (0.5, 0, "9 minutes"), (0.5, 500, "4 minutes"), (20, 0, "5.5 hours")],
)
def test_the_time_left_comes_from_the_first_steps_without_the_loading(clock, seconds_a_step, done, expected):
    said = []
    listener = progress.Progress()
    listener.notice = said.append
    watched = progress.TimeLeftNotice(listener, "Be patient.")
    watched.step("Training", 1000, "steps", done)
    clock.now += 300
    for _ in range(1000 - done):
        clock.now += seconds_a_step
        watched.advance(1)
    assert said == ([f"Training will take about {expected} more. Be patient."] if expected else [])
