"""Makes `samples` and `answers.json` with the release, commit 5515b55. They are never made with later code.

    PYTHONPATH=RELEASE:tests python tests/released/make_samples.py SCRATCH

Repeated with the same scratch folder, it continues. The models have random weights, and the rows are made up.
"""

import json
import os
import shlex
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

import openpyxl
import torch
import transformers
from released import stored
from support import FILLER, TOPICS, biased_rows, cli, cli_json, read_jsonl, write_jsonl

import lengthwise
from lengthwise import Shortener

TRAIN = biased_rows(64, cooking=(4, 16), sport=(4, 16))


def save_models(hidden_size=8, more_words=()):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", ",", "##s", *FILLER]
    words += TOPICS["cooking"] + TOPICS["sport"] + list(more_words)
    pieces = transformers.BertTokenizer(vocab={word: number for number, word in enumerate(words)})
    pairs = transformers.GPT2Tokenizer().train_new_from_iterator([row["text"] for row in TRAIN], 320)
    sizes = {"hidden_size": hidden_size, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes["max_position_embeddings"] = 96
    ends = {"bos_token_id": pairs.eos_token_id, "eos_token_id": pairs.eos_token_id}
    torch.manual_seed(0)
    steady = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}  # its draws differ by processor
    encoder = transformers.BertForMaskedLM(
        transformers.BertConfig(vocab_size=len(pieces), intermediate_size=8, **sizes, **steady)
    )
    decoder = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=len(pairs), **sizes, **ends))
    for name, model, tokenizer in (("encoder", encoder, pieces), ("decoder", decoder, pairs)):
        for parameter in model.parameters():
            parameter.data.add_(0.2 * torch.randn_like(parameter))
        model.save_pretrained(name)
        tokenizer.save_pretrained(name)


def save_inputs():
    write_jsonl("train.jsonl", TRAIN)
    write_jsonl("test.jsonl", biased_rows(24, seed=1, cooking=(4, 16), sport=(4, 16)))
    write_jsonl("biased.jsonl", biased_rows(48, seed=2, cooking=(4, 10), sport=(12, 20)))
    Path("broken.jsonl").write_text('{"text": "the oven"}\n{"text": \n{"text": "a goal"}\n')
    Shortener(max_tokens=5, model="encoder", layer=2, protect="oven").save("protecting")
    Shortener(keep=0.3, model="encoder", paper=True, lowest=True).save("paper")
    Shortener("similarity", 0.7, model="encoder").save("similarity")
    Shortener("random", model="encoder", seed=7).save("random")


def fill_sheet():
    book = openpyxl.load_workbook("sheet.xlsx")
    for number, row in enumerate(book["Ratings"].iter_rows(min_row=2)):
        row[2].value, row[3].value = number, 5 - number % 3
    book.save("filled.xlsx")


def failing_shortening():
    from lengthwise.pipelines import shortening, stages

    def fail_at_third_chunk(table):
        if table["text"][0].as_py() in {row["text"] for row in TRAIN[32:]}:
            time.sleep(3)
            raise RuntimeError("stopped")
        return table

    def job(*given, shorten_job=shortening.shorten_job):
        return replace(
            made := shorten_job(*given), steps=[stages.Step.ready(fail_at_third_chunk), *made.steps]
        )

    return patch.object(shortening, "shorten_job", job)


def failing_training():
    def run_worker(config):
        from lengthwise.actors.training_worker import _Worker

        class Failing(_Worker):
            def _report(self, final):
                super()._report(final)
                if self.training.step == 11:  # inside the second epoch
                    time.sleep(10)  # for Ray Train to take note of the checkpoint
                    raise RuntimeError("stopped")

        Failing(config["job"]).run()

    return patch("lengthwise.pipelines.ray_train.run_worker", run_worker)


def note_hashes(hashes):
    from lengthwise.pipelines.comparing import remedies, runs, shortening

    from lengthwise.core.hashing import stable_hash
    from lengthwise.corpus import writer

    def noting(*parts):
        entry = [stable_hash(*parts), list(map(str, parts))]
        marks = [str(Path.cwd()), *(f"{value:016x}" for value, _ in hashes)]
        if entry not in hashes and any(mark in part for mark in marks for part in entry[1]):
            hashes.append(entry)
        return entry[0]

    for module in (writer, remedies, runs, shortening):
        module.stable_hash = noting


def make(answers):
    note_hashes(answers["hashes"])
    for name, command in (stored.MAKING | stored.ASKING | stored.OTHERS).items():
        if name in answers["results"]:
            continue
        print(time.strftime("%X"), name, flush=True)
        stored.set_times(Path())
        words = shlex.split(command)
        if name == "file":
            with failing_shortening():
                cli(*shlex.split(stored.UNFINISHED[name]), status=1)
        if name == "classifier":
            with failing_training():
                cli(*shlex.split(stored.UNFINISHED[name]), "--checkpoint-steps", 11, status=1)
        answers["results"][name] = cli_json(*words)
        if name == "sheet":
            fill_sheet()
        if name in stored.ASKING and "out.jsonl" in words:
            answers["rows"][name] = read_jsonl("out.jsonl")
        for path in (*Path().glob("out.jsonl*"), *Path().glob("*.bad-rows.jsonl")):
            path.unlink()
    for name in stored.SHORTENERS:
        answers["shortened"][name] = asdict(Shortener.load(name).shorten(stored.TEXTS)[0])


if __name__ == "__main__":
    scratch = Path(sys.argv[1]).resolve()
    (scratch / "samples").mkdir(parents=True, exist_ok=True)
    os.chdir(scratch / "samples")
    so_far = scratch / "answers.json"
    if so_far.exists():
        answers = json.loads(so_far.read_text())
    else:
        answers = {"hashes": [], "results": {}, "rows": {}, "shortened": {}}
        save_models()
        save_inputs()
    lengthwise.connect(cpus=2)
    try:
        make(answers)
    finally:
        so_far.write_text(json.dumps(answers))
    stored.keep_samples(answers)
