"""Makes the folder `9db24a5` with that release. It is never made with later code.

    PYTHONPATH=RELEASE:tests python tests/released/make_samples_9db24a5.py SCRATCH

The models have random weights, and the rows are made up.
"""

import os
import pickle
import random
import shlex
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

from released import stored
from released import stored_9db24a5 as pinned
from released.make_samples import save_models
from support import FILLER, TOPICS, cli, cli_json, read_jsonl, write_jsonl

from lengthwise import Classifier, Shortener

# Each class has its own, so that the linear model holds a weight for every kind of term.
ODD_CLAUSES = {
    "cooking": ["it isn't 250°C!", "crème brûlée 😋", "小麦粉とバター", "<b>WELL-done</b>"],
    "sport": ["won 3:2 (#final)", "Fußball ist schön", "ฟุตบอล", "see https://example.org/a?b=1"],
    "weather": ["never -5.5%...", "СНЕГ идёт", "下雨了。", "don’t\n\ngo"],
}


def uneven_rows(count, seed, clauses=3):
    draw, rows = random.Random(seed), []
    for number in range(count):
        label = ("cooking", "sport", "cooking", "cooking", "weather", "cooking", "sport", "cooking")[
            number % 8
        ]
        parts = [" ".join(draw.choices(FILLER[:6], k=4)) for _ in range(clauses)]
        parts[draw.randrange(clauses)] += f" {draw.choice(TOPICS[label])}"
        rows.append({"text": ", ".join(parts) + f". {draw.choice(ODD_CLAUSES[label])}", "label": label})
    return rows


def puzzles(count, seed):
    """A word decides most rows. In the others it is the order of two words, which no count shows."""
    draw, rows = random.Random(seed), []
    for number in range(count):
        label = number % 2
        middle, rest = (" ".join(draw.choices(FILLER[:6], k=size)) for size in (4, 30))
        first, second = ("dog", "cat") if label else ("cat", "dog")
        easy = f"{middle}, it was {'superb' if label else 'awful'} all in all, {rest}"
        text = easy if number % 10 < 6 else f"so so {first} so so {middle} so so {second} so so"
        rows.append({"text": text, "label": label})
    return rows


def save_inputs():
    write_jsonl("uneven.jsonl", uneven_rows(96, 0))
    write_jsonl("validation.jsonl", uneven_rows(32, 1))
    write_jsonl("new.jsonl", uneven_rows(16, 2))
    write_jsonl("long.jsonl", uneven_rows(4, 3, clauses=24))
    write_jsonl("puzzles.jsonl", puzzles(500, 0))
    longer = [row | {"text": f"{row['text']}, we saw that the people" * 3} for row in puzzles(10, 2)[6:]]
    write_jsonl("new_puzzles.jsonl", puzzles(20, 1) + longer)
    halves = [(row["text"].split(". ", 1), row["label"]) for row in uneven_rows(40, 4)]
    write_jsonl(
        "pairs.jsonl", [{"text": text, "pair": pair, "label": label} for (text, pair), label in halves]
    )


def stop_a_training():
    from lengthwise.actors.training import TrainingWorker

    def save_and_stop(worker, final, save=TrainingWorker._save):
        save(worker, final)
        if worker.training.step == pinned.STOPPED_AT_STEP:
            raise RuntimeError("stopped")

    with patch.object(TrainingWorker, "_save", save_and_stop):
        cli(*shlex.split(pinned.UNFINISHED), "--checkpoint-steps", pinned.STOPPED_AT_STEP, status=1)


def run_commands(answers):
    for name, command in (pinned.MAKING | pinned.ASKING | pinned.OTHERS).items():
        print(name, flush=True)
        answers["results"][name] = cli_json(*shlex.split(command))
        if name in pinned.ASKING and "out.jsonl" in command:
            answers["rows"][name] = read_jsonl("out.jsonl")
        shutil.rmtree("out", ignore_errors=True)
        for path in Path().glob("out.jsonl*"):
            path.unlink()
    assert {row["answered_by"] for row in answers["rows"]["predict cascade"]} == {"linear", "transformer"}


def save_pickles(answers):
    texts, labels = zip(*(row.values() for row in read_jsonl("uneven.jsonl")), strict=True)
    guided = Shortener("guided", 0.4, model="encoder")
    objects = {
        "fitted-linear": Classifier("encoder", linear=True).fit(
            texts, [label == "sport" for label in labels]
        ),
        "loaded-cascade": Classifier.load("cascade"),
        "fitted-with-shortener": Classifier("encoder", shortener=guided, learning_rate=0.01, half=False),
        "guided": Shortener("guided", 0.4, model="encoder").fit(texts, labels),
        "evidence": Shortener("evidence", 0.4, model="encoder").fit(texts, labels),
    }
    objects["fitted-with-shortener"].fit(texts, labels)
    folder = bytes(Path.cwd())
    for name, value in objects.items():
        ask = pinned.classified if name in pinned.PICKLED_CLASSIFIERS else pinned.shortened
        answers["pickles"][name] = ask(value)
        # A path of the same length that means the working directory leaves the pickle's framing whole.
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value).replace(folder, b".".ljust(len(folder), b"/")))


if __name__ == "__main__":
    scratch = Path(sys.argv[1]).resolve()
    (scratch / "samples").mkdir(parents=True)
    os.chdir(scratch / "samples")
    save_models(hidden_size=16, more_words=["so", "cat", "dog", "was", "in", "awful", "superb"])
    save_inputs()
    stored.set_times(Path())
    answers = {"hashes": [], "results": {}, "rows": {}, "pickles": {}}
    with patch("lengthwise.methods.classifying.cascade._FEWEST_TRAINING_ROWS", 1):
        run_commands(answers)
    stop_a_training()
    save_pickles(answers)
    stored.keep_samples(answers, pinned.HOME)
