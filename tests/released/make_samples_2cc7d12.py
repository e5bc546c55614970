"""Makes the folder `2cc7d12` and `surface.json` with that release. They are never made with later code.

    PYTHONPATH=RELEASE:tests python tests/released/make_samples_2cc7d12.py SCRATCH

The models have random weights, and the rows are made up.
"""

import hashlib
import json
import os
import pickle
import random
import shlex
import shutil
import string
import sys
from contextlib import chdir
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import torch
import transformers
from released import stored, stored_9db24a5, surface
from released import stored_2cc7d12 as pinned
from released.make_samples import save_models
from released.make_samples_9db24a5 import puzzles, uneven_rows
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from sklearn.preprocessing import MultiLabelBinarizer
from support import FILLER, TOPICS, cli, cli_json, leaning_rows, read_jsonl, write_jsonl

import lengthwise
from lengthwise import Classifier, Shortener

# Each is in one row, so only the sentence model knows its class: its place in this list, modulo 2.
RARE_WORDS = ["".join(random.Random(seed).choices(string.ascii_lowercase, k=6)) for seed in range(160)]


def save_sentence_model():
    """It has no positions, so it can't see the order of words."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLER[:6]]
    words += [word for topic in TOPICS.values() for word in topic] + RARE_WORDS
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    torch.manual_seed(0)
    model = transformers.BertModel(
        transformers.BertConfig(vocab_size=len(words), max_position_embeddings=64, **sizes)
    )
    model.embeddings.position_embeddings.weight.data.zero_()
    vectors = model.embeddings.word_embeddings.weight.data
    for number, word in enumerate(RARE_WORDS):
        vectors[words.index(word), 0] += 0.2 if number % 2 else -0.2
    model.save_pretrained("base")
    transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)}).save_pretrained("base")
    parts = [modules.Transformer("base", max_seq_length=64), modules.Pooling(16), modules.Normalize()]
    SentenceTransformer(modules=parts, device="cpu").save("sentences", create_model_card=False)
    shutil.rmtree("base")


def riddles(count, seed, rare_words):
    """Each of the three stages has rows that those before it can't answer."""
    draw = random.Random(seed)
    rare = [
        {"text": " ".join([*draw.choices(FILLER[:6], k=2), word]), "label": number % 2}
        for number, word in enumerate(rare_words)
    ]
    rows = puzzles(count, seed) + rare
    draw.shuffle(rows)
    return rows


def noisy_rows(count, seed):
    """Half of them hold no word of their topic, so that a cautious model abstains."""
    draw, rows = random.Random(seed), uneven_rows(count, seed)
    for row in draw.sample(rows, count // 2):
        row["text"] = " ".join(draw.choices(FILLER, k=12))
    return rows


def tagged_rows(count, seed):
    """A row has from none to all of the labels. Now and then a topic's word is there without its label."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        labels = [label for label in TOPICS if draw.random() < 0.4]
        words = [word for label in labels for word in draw.sample(TOPICS[label], draw.randint(1, 2))]
        words += draw.choices(FILLER, k=6)
        words += [draw.choice(TOPICS[label]) for label in TOPICS if draw.random() < 0.2]
        draw.shuffle(words)
        rows.append({"text": " ".join(words), "label": labels})
    return rows


def save_inputs():
    write_jsonl("noisy.jsonl", noisy_rows(240, 0))
    write_jsonl("new.jsonl", noisy_rows(24, 1))
    write_jsonl("riddles.jsonl", riddles(500, 0, RARE_WORDS[:150]))
    write_jsonl("new_riddles.jsonl", riddles(20, 1, RARE_WORDS[150:]))
    write_jsonl("tags.jsonl", tagged_rows(200, 0))
    write_jsonl("new_tags.jsonl", tagged_rows(16, 1))
    write_jsonl("biased.jsonl", leaning_rows(80, cooking=(4, 10), sport=(12, 20)))
    halves = [(row["text"].split(", ", 1), row["label"] == "cooking") for row in uneven_rows(60, 4)]
    write_jsonl(
        "pairs.jsonl", [{"text": text, "pair": pair, "label": label} for (text, pair), label in halves]
    )


def run_commands(answers):
    for name, command in (pinned.MAKING | pinned.ASKING | pinned.OTHERS).items():
        print(name, flush=True)
        answers["results"][name] = cli_json(*shlex.split(command))
        stored.set_times(Path())
        if name in pinned.ASKING and "out.jsonl" in command:
            answers["rows"][name] = read_jsonl("out.jsonl")
        shutil.rmtree("out", ignore_errors=True)
        for path in Path().glob("out.jsonl*"):
            path.unlink()
    rows = answers["rows"]
    assert len({row["answered_by"] for row in rows["predict three-stages"]}) == 3
    assert {row["prediction"] is None for row in rows["predict cautious"]} == {True, False}
    assert {len(row["prediction"]) for row in rows["predict tags"]} >= {0, 1, 2}


def stop_trainings():
    from lengthwise.actors.fine_tuning.worker import TrainingWorker

    for command, step in pinned.UNFINISHED_TRAININGS.values():

        def save_and_stop(worker, final, save=TrainingWorker._save, step=step):
            save(worker, final)
            if worker.training.step == step:
                raise RuntimeError("stopped")

        with patch.object(TrainingWorker, "_save", save_and_stop):
            cli(*shlex.split(command), "--checkpoint-steps", step, status=1)


def stop_predictions(answers):
    from lengthwise.corpus import writer

    def write_two(parts, number, *rest, write=writer.Parts.write):
        if number >= 2:
            raise RuntimeError("stopped")
        write(parts, number, *rest)

    def noting(*parts, stable_hash=writer.stable_hash):
        answers["hashes"].append([stable_hash(*parts), list(parts)])
        return stable_hash(*parts)

    for name, command in pinned.UNFINISHED_PREDICTIONS.items():
        with patch.object(writer.Parts, "write", write_two), patch.object(writer, "stable_hash", noting):
            cli(*shlex.split(command), status=1)
        answers["results"][f"resumed {name}"] = cli_json(*shlex.split(command), "-o", "out.jsonl")
        answers["rows"][f"resumed {name}"] = read_jsonl("out.jsonl")
        for path in Path().glob("out.jsonl*"):
            path.unlink()


def save_pickle(name, value):
    """A path of the same length that means the working directory leaves the pickle's framing whole."""
    folder = bytes(Path.cwd())
    here = b".".ljust(len(folder), b"/")
    pickled = pickle.dumps(value).replace(folder, here)
    if isinstance(value, Classifier) and (inside := value.__getstate__().get("_stored")):
        for content in inside[0].values():
            old, new = (hashlib.sha256(each).hexdigest() for each in (content, content.replace(folder, here)))
            pickled = pickled.replace(old.encode(), new.encode())
    Path(f"{name}.pickle").write_bytes(pickled)


def save_estimators(answers):
    texts, labels = zip(*(row.values() for row in read_jsonl("noisy.jsonl")), strict=True)
    tagged, tags = zip(*(row.values() for row in read_jsonl("tags.jsonl")), strict=True)
    guided = Shortener("guided", 0.4, model="encoder")
    learning = {"stages": "transformer", "epochs": 4, "learning_rate": 0.02, "half": False}
    estimators = {
        "fitted-embeddings": Classifier("encoder", stages="embeddings", embedding_model="sentences").fit(
            texts, [len(label) / 2 for label in labels]
        ),
        "fitted-tags": Classifier("encoder", stages="linear").fit(tagged, tags),
        "fitted-matrix": Classifier("encoder", stages="linear").fit(
            tagged, MultiLabelBinarizer().fit_transform(tags)
        ),
        "fitted-with-shortener": Classifier("encoder", shortener=guided, **learning).fit(texts, labels),
        "loaded-cautious": Classifier.load("cautious"),
        "loaded-three-stages": Classifier.load("three-stages"),
        "guided": Shortener("guided", 0.4, model="encoder").fit(texts, labels),
        "evidence": Shortener("evidence", 0.4, model="encoder").fit(texts, labels),
        "attention": Shortener("attention", max_tokens=6, model="encoder", protect="oven"),
    }
    for name, value in estimators.items():
        ask = pinned.classified if name in pinned.PICKLED_CLASSIFIERS else pinned.shortened
        answers["pickles"][name] = ask(value)
        if hasattr(value, "result_"):
            answers["pickles"][f"{name}.result_"] = value.result_
        save_pickle(name, value)
    save_pickle("unfitted", Classifier("encoder", **pinned.UNFITTED_OPTIONS))


def error_of(function, *arguments):
    try:
        function(*arguments)
    except lengthwise.LengthwiseError as error:
        return error
    raise AssertionError(f"{function} did not fail")


def save_returned_values(answers):
    """What the functions and the estimators give back or raise, which a cache such as joblib's may hold."""
    shortener = Shortener(model="encoder")
    results = {
        "audit": lengthwise.audit("biased.jsonl", model="encoder"),
        "evaluate": lengthwise.evaluate("new.jsonl", "cautious", report="report.html"),
        "inspect": lengthwise.inspect("new.jsonl"),
    }
    values = {
        "Explanation": Classifier.load("cautious").explain(pinned.TEXTS)[0],
        "Shortened": shortener.shorten(pinned.TEXTS)[0],
        "TokenScores": shortener.score(pinned.TEXTS)[0],
    }
    errors = [
        error_of(Classifier().predict, pinned.TEXTS),
        error_of(Shortener, "attention", 30),
        lengthwise.LengthwiseError("stopped"),
    ]
    save_pickle("returned", {"results": results, "values": values, "errors": errors})
    answers["pickles"]["returned"] = {
        "results": {name: {"keys": list(result), "words": str(result)} for name, result in results.items()},
        "values": json.loads(
            json.dumps({k: asdict(v) for k, v in values.items()}, default=lambda v: v.tolist())
        ),
        "errors": list(map(str, errors)),
    }
    del answers["pickles"]["returned"]["results"]["inspect"]["words"]  # they hold a path


def results_of_older_commands(scratch):
    """What this release prints for the commands of the earlier ones."""
    results = {}
    for release, home in ((stored, stored.HERE), (stored_9db24a5, stored_9db24a5.HOME)):
        for name, command in (release.MAKING | release.ASKING | release.OTHERS).items():
            stored.copy_samples(scratch / name, home)
            words = shlex.split(command.replace("--cascade", "--stages linear,transformer"))
            if name in release.MAKING:
                words.append("--overwrite")
            with chdir(scratch / name), patch("torch.cpu.get_capabilities", dict):
                results[name] = cli_json(*words)
    return results


if __name__ == "__main__":
    print("Using", lengthwise.__file__)
    scratch = Path(sys.argv[1]).resolve()
    (scratch / "samples").mkdir(parents=True)
    os.chdir(scratch / "samples")
    save_models(
        hidden_size=16, more_words=["so", "cat", "dog", "was", "in", "awful", "superb", *TOPICS["weather"]]
    )
    shutil.rmtree("decoder")
    save_sentence_model()
    save_inputs()
    stored.set_times(Path())
    answers = {"hashes": [], "results": {}, "rows": {}, "pickles": {}}
    run_commands(answers)
    stop_trainings()
    stop_predictions(answers)
    save_estimators(answers)
    save_returned_values(answers)
    stored.keep_samples(answers, pinned.HOME)
    older = results_of_older_commands(scratch)
    assert not older.keys() & answers["results"].keys()
    surface.write_listing(older | answers["results"])
