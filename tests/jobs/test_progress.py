"""What a user sees while a slow job runs."""

from support import QUICK_TRAINING, cli, topic_rows, write_jsonl

from lengthwise.actors.fine_tuning import worker as training
from lengthwise.reports import terminal


def test_training_counts_its_steps_before_it_has_a_loss_to_show(monkeypatch):
    monkeypatch.setattr(training, "_NEWS_SECONDS", 0)
    monkeypatch.setattr(terminal, "_LOG_SECONDS", 0)
    rows = write_jsonl("in.jsonl", topic_rows(60))
    said = cli("train", rows, "-o", "model", *QUICK_TRAINING, "--batch-size", 8).stderr
    assert "\n  1/" in said


def test_the_time_left_follows_the_mean_of_slow_and_uneven_steps(monkeypatch, capsys):
    monkeypatch.setattr(terminal, "_LOG_SECONDS", 0)
    progress, clock = terminal.TerminalProgress(), [0.0]
    progress.bar.get_time = lambda: clock[0]
    progress.step("Training", 15, "steps")
    for seconds in (100, 170, 30, 170, 30):
        clock[0] += seconds
        progress.advance(1)
    assert capsys.readouterr().err.splitlines()[-1].strip() == "5/15 steps, 0:16:40 left"
