"""The embeddings stage, against sentence-transformers and scikit-learn themselves."""

import itertools
import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from sklearn.linear_model import LogisticRegression
from support import BERT_TINY, FILLER, TOPICS, cli, read_jsonl, topic_rows, write_jsonl

import lengthwise
from lengthwise import Classifier, UsageError
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.stages.embeddings import training
from lengthwise.classification.stages.embeddings.encoder_files import EncoderFiles
from lengthwise.core import progress

TEXTS = ["The Storm and the RAIN", "", "goal", "onion, " * 200, "naïve café ☕ in the oven"]
# Words of two kinds, each of which occurs in one row only. A pretrained encoder knows their kind.
NAMES = """john mary james robert michael william david richard joseph thomas charles daniel matthew anthony
    paul steven andrew kenneth joshua kevin brian george edward ronald timothy jason jeffrey ryan jacob gary
    nicholas eric stephen jonathan larry justin scott brandon frank benjamin gregory samuel patricia jennifer
    linda elizabeth barbara susan jessica sarah karen nancy lisa betty margaret sandra ashley emily"""
COUNTRIES = """france spain italy germany poland sweden norway finland denmark greece turkey egypt kenya
    nigeria ghana brazil chile peru mexico canada japan china korea vietnam thailand india nepal iran iraq
    yemen oman qatar cuba haiti panama portugal belgium austria hungary ukraine russia ireland iceland
    morocco sudan uganda zimbabwe ecuador uruguay venezuela pakistan singapore taiwan laos fiji libya"""
KINDS = {"name": NAMES.split(), "country": COUNTRIES.split()}


def rare_word_rows(half):
    """A familiar word decides most rows. The others have one of the given half of the rare words."""
    draw, rows = random.Random(half), []
    for label, words in KINDS.items():
        rows += [{"text": word, "label": label} for word in words[half::2]]
        for _ in range(90):
            rows.append({"text": f"the {label} " + " ".join(draw.choices(FILLER, k=3)), "label": label})
    return rows


def noise_rows(count):
    numbers = random.Random(0).sample(range(count), count)
    return [{"text": f"{number} times", "label": place % 2} for place, number in enumerate(numbers)]


def texts_of(rows):
    return [row["text"] for row in rows]


def save_encoder(base, folder, *later, lower=False, **options):
    torch.manual_seed(0)
    first = modules.Transformer(base, max_seq_length=24, do_lower_case=lower)
    SentenceTransformer(modules=[first, *later], device="cpu", **options).save(
        folder, create_model_card=False
    )
    return str(folder)


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder") / "tiny"
    return save_encoder(BERT_TINY, str(folder), modules.Pooling(128), modules.Normalize())


@pytest.fixture(scope="module")
def cascade(tmp_path_factory, pretrained):
    folder = tmp_path_factory.mktemp("cascade")
    copy = shutil.copytree(pretrained, folder / "encoder")
    options = {"stages": "linear,embeddings", "embedding_model": copy, "test": rare_word_rows(1)}
    result = lengthwise.train(rare_word_rows(0), folder / "model", **options)
    shutil.rmtree(copy)  # the model's folder must hold all that it needs
    return result


@pytest.fixture
def embedded(monkeypatch):
    """The token ids of every sequence that reaches the encoder."""
    seen, forward_of = [], EncoderFiles.forward

    def noting(files, half, device):
        def forward(sequences, embed=forward_of(files, half, device)):  # noqa: B008
            seen.extend(map(tuple, np.split(sequences.ids, sequences.bounds[1:-1])))
            return embed(sequences)

        return forward

    monkeypatch.setattr(EncoderFiles, "forward", noting)
    return seen


def features_of(folder, texts, in_torch=False):
    encoder = ClassifierSpec.load(folder).stages[-1].encoder
    forward = encoder.in_torch().embed if in_torch else encoder.forward(None, "cpu")
    return encoder.inputs.features(texts, None, forward)[0]


@pytest.mark.parametrize(
    ("family", "name", "later", "options", "prefix"),
    [
        ("bert", "my-e5-small", lambda: [modules.Pooling(32), modules.Normalize()], {}, "query: "),
        (
            "cased",
            "dense",
            lambda: [modules.Pooling(32, ("cls", "max")), modules.Dense(64, 12)],
            {"lower": True, "prompts": {"query": "Search for: "}},
            "",
        ),
        (
            "roberta",
            "prompted",
            lambda: [modules.Pooling(32, include_prompt=False)],
            {"prompts": {"topic": "Name the topic: "}, "default_prompt_name": "topic"},
            "Name the topic: ",
        ),
    ],
)
def test_embeddings_equal_the_librarys_and_so_do_the_exported_ones(
    tiny_model, family, name, later, options, prefix
):
    source = save_encoder(tiny_model(family), name, *later(), **options)
    lengthwise.train(topic_rows(30), "model", stages="embeddings", embedding_model=source)
    expected = SentenceTransformer(source, device="cpu").encode(TEXTS, prompt=prefix)
    assert features_of("model", TEXTS, in_torch=True) == pytest.approx(expected, abs=1e-5)
    lengthwise.export("model", "exported")
    assert np.abs(features_of("exported", TEXTS) - expected).mean() < 0.05 * np.abs(expected).mean()


def test_a_model_that_keeps_its_transformer_in_a_subfolder_embeds_and_shortens_alike(pretrained):
    old = Path(shutil.copytree(pretrained, "old"))
    (old / "0_Transformer").mkdir()
    for path in old.iterdir():
        if path.is_file() and path.name not in ("modules.json", "config_sentence_transformers.json"):
            path.rename(old / "0_Transformer" / path.name)
    listed = json.loads((old / "modules.json").read_text())
    (old / "modules.json").write_text(json.dumps([listed[0] | {"path": "0_Transformer"}, *listed[1:]]))
    lengthwise.train(topic_rows(30), "model", stages="embeddings", embedding_model="old")
    expected = SentenceTransformer(pretrained, device="cpu").encode(TEXTS)
    assert features_of("model", TEXTS, in_torch=True) == pytest.approx(expected, abs=1e-5)
    text = ["The storm came at night. It rained all night. We baked bread. The oven was hot."]
    short = [
        lengthwise.Shortener("similarity", 0.6, model=own).transform(text) for own in ("old", pretrained)
    ]
    assert short[0] == short[1] != text


def test_a_cascade_counts_the_rows_of_which_its_embeddings_read_only_the_start(cascade):
    rows = [{"text": "spain " * size, "label": "country"} for size in (1, 60)]
    rows.append({"text": "the country of it " * 20, "label": "country"})
    with pytest.warns(UserWarning, match="1 of 3 rows are past the embedding model's limit of 24"):
        scores = lengthwise.evaluate(rows, cascade["output"])
    assert (scores["rows_cut"], scores["answered_by"]["embeddings"]) == (1, 2)


def test_the_head_is_scikit_learns_logistic_regression_with_row_and_class_weights(pretrained, monkeypatch):
    monkeypatch.setattr("lengthwise.classification.stages.embeddings.head._TOLERANCE", 1e-7)  # fit to the end
    rows = [row | {"weight": 1 + 2 * (number % 2)} for number, row in enumerate(topic_rows(90))]
    rows = [row for number, row in enumerate(rows) if number % 3 or number < 45]
    options = {"stages": "embeddings", "weight_column": "weight", "class_weight": "balanced"}
    result = lengthwise.train(rows, "model", embedding_model=pretrained, **options)
    features = features_of("model", texts_of(rows))  # in int8, as the head will get them
    weights = np.array([row["weight"] for row in rows], float)
    strength = 1 / (result["embeddings_penalty"] * features.var(axis=0).sum())
    expected = LogisticRegression(C=strength, class_weight="balanced", tol=1e-8, max_iter=5000)
    expected.fit(features, [row["label"] for row in rows], sample_weight=weights / weights.mean())
    found = ClassifierSpec.load("model").stages[0].head[:-1]
    assert np.abs(found - expected.coef_.T).max() < 0.03 * np.abs(expected.coef_).max()


def test_a_cascade_embeds_the_rows_of_unknown_words_and_explains_them(cascade):
    test = cascade["test"]
    assert cascade["accuracy"] > 0.97 > 0.92 > cascade["linear_alone"]["test"]["accuracy"]
    assert 0.15 < test["answered_by"]["embeddings"] / test["rows"] < 0.5
    easy, hard = Classifier.load(cascade["output"]).explain(["the country of it", "spain"])
    assert (easy.answered_by, hard.answered_by, hard.label) == ("linear", "embeddings", "country")
    assert [clause["text"] for clause in hard.evidence] == ["spain"] and hard.tokens_read == 3


def test_whoever_can_read_the_record_can_read_the_weights(cascade):
    folder = Path(cascade["output"])
    assert (folder / "embeddings/model.safetensors").stat().st_mode == (folder / "README.md").stat().st_mode


def test_half_precision_gives_nearly_the_same_scores(cascade):
    full, half = (Classifier.load(cascade["output"], half=half, device="cpu") for half in (False, True))
    differences = np.abs(full.predict_proba(KINDS["name"]) - half.predict_proba(KINDS["name"]))
    assert 0 < differences.max() < 0.05


def test_long_work_is_announced_with_the_way_to_leave_it_out(pretrained, monkeypatch):
    clock = itertools.count(step=1000)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    options = "--stages", "linear,embeddings", "--embedding-model", pretrained
    said = cli("train", write_jsonl("in.jsonl", rare_word_rows(0)), "-o", "model", *options).stderr
    assert re.search(
        r"will take about [\d.]+ \w+ more.* embedding model, give --stages linear\.", " ".join(said.split())
    )


def test_a_cascade_predicts_without_torch_exported_or_not(cascade):
    rows = write_jsonl("new.jsonl", rare_word_rows(1))
    assert lengthwise.export(cascade["output"], "exported", rows)["check"]["agreement"] > 0.98
    code = """import sys, lengthwise
lengthwise.predict("new.jsonl", "exported", "out.jsonl", explain=True)
lengthwise.predict("new.jsonl", sys.argv[1], "source.jsonl", explain=True)
assert not {"torch", "transformers", "sentence_transformers"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code, cascade["output"]], check=True)
    assert read_jsonl("out.jsonl") == read_jsonl("source.jsonl")
    assert {row["answered_by"] for row in read_jsonl("out.jsonl")} == {"linear", "embeddings"}


def test_a_budget_caps_the_tokens_that_are_embedded(pretrained):
    options = {"stages": "linear,embeddings", "embedding_model": pretrained, "budget": 0.1}
    lengthwise.train(rare_word_rows(0), "model", validation=rare_word_rows(1), **options)
    texts = texts_of(rare_word_rows(1))
    read = sum(answer.tokens_read for answer in Classifier.load("model").explain(texts))
    tokenizer = SentenceTransformer(pretrained, device="cpu").tokenizer
    assert 0.03 < read / sum(map(len, tokenizer(texts)["input_ids"])) <= 0.1


def test_held_out_rows_give_chance_for_random_labels_and_are_embedded_once(pretrained, embedded):
    rows = noise_rows(300)
    result = lengthwise.train(rows, "model", stages="embeddings", embedding_model=pretrained)
    assert result["validation"]["rows"] == len(embedded) == len(set(embedded)) == 300
    assert result["accuracy"] < 0.6


def test_rows_are_bounded_but_for_a_rare_class_and_a_transformer_can_follow(
    pretrained, embedded, monkeypatch
):
    monkeypatch.setattr(training, "MAX_TOKENS", 2000)
    rows = [*topic_rows(400), *({"text": f"in {year}", "label": "year"} for year in range(1950, 1955))]
    rows[:60] = [row | {"label": "sport"} for row in rows[:60]]  # so that there is something left to learn
    options = {"embedding_model": pretrained, "model": BERT_TINY, "epochs": 1}
    result = lengthwise.train(rows, "model", stages="embeddings,transformer", **options)
    assert 80 < result["embedded_rows"] == len(embedded) < 150
    assert 0 < result["hard_rows"] < result["embedded_rows"]
    assert Classifier.load("model").predict(["in 1958"]).tolist() == ["year"]


def test_a_pilot_stops_an_encoder_that_adds_nothing_and_no_other(pretrained, embedded, monkeypatch):
    monkeypatch.setattr(training, "PILOT_TOKENS", 500)
    options = {"stages": "linear,embeddings", "embedding_model": pretrained}
    useless = lengthwise.train(noise_rows(600), "useless", **options)
    assert useless["kind"] == "linear" and useless["embedded_rows"] == len(embedded) < 150
    embedded.clear()
    useful = lengthwise.train(rare_word_rows(0), "useful", **options)
    assert useful["kind"] == "cascade" and len(embedded) <= useful["embedded_rows"] == len(rare_word_rows(0))


def test_pairs_are_compared(pretrained):
    """Neither side alone says anything of the label."""

    def pairs(count, seed):
        draw, rows = random.Random(seed), []
        for number in range(count):
            first, other = draw.sample(KINDS["name"], 2)
            rows.append({"text": first, "second": other if number % 2 else first, "label": number % 2})
        return rows

    options = {"stages": "embeddings", "embedding_model": pretrained, "pair_column": "second"}
    assert lengthwise.train(pairs(80, 0), "model", test=pairs(60, 1), **options)["accuracy"] > 0.95
    (answer,) = Classifier.load("model").explain(["john"], ["mary"])
    assert (answer.label, answer.read, answer.read_pair, answer.tokens_read) == (1, "john", "mary", 6)


def test_several_labels_and_long_texts(pretrained):
    def rows(count, seed):
        draw = random.Random(seed)
        chosen = [sorted(draw.sample(list(TOPICS), draw.randint(1, 2))) for _ in range(count)]
        words = [[word for name in names for word in draw.sample(TOPICS[name], 3)] for names in chosen]
        return [{"text": " ".join(row), "label": names} for row, names in zip(words, chosen, strict=True)]

    long = {"text": " ".join(TOPICS["sport"] * 20), "label": ["sport"]}
    files = write_jsonl("in.jsonl", [*rows(150, 0), long]), "--test", write_jsonl("test.jsonl", rows(50, 1))
    ran = cli("train", *files, "-o", "model", "--stages", "embeddings", "--embedding-model", pretrained)
    assert "1 of 151 rows are past the embedding model's limit of 24 tokens" in " ".join(ran.stderr.split())
    assert lengthwise.evaluate("test.jsonl", "model")["micro_f1"] > 0.9
    (answer,) = Classifier.load("model").explain([long["text"]])
    assert answer.cut and answer.label == ["sport"] and len(answer.read.split()) == 22


def test_code_in_an_encoders_folder_is_never_run(pretrained):
    folder = Path(shutil.copytree(pretrained, "encoder"))
    (folder / "custom.py").write_text(f"open({str(Path('ran').resolve())!r}, 'w')\nclass Pooling: pass\n")
    listed = json.loads((folder / "modules.json").read_text())
    listed[1]["type"] = "custom.Pooling"
    (folder / "modules.json").write_text(json.dumps(listed))
    with pytest.raises(UsageError, match="can't be loaded"):
        lengthwise.train(topic_rows(30), "model", stages="embeddings", embedding_model="encoder")
    assert not Path("ran").exists()


@pytest.mark.slow
def test_three_stages_are_kept_where_each_adds_something_and_export_together(pretrained):
    def rows(half, count):
        """The further rows differ only in their order of words."""
        draw, ordered = random.Random(half), []
        for number in range(count):
            words = ["so so", *draw.choices(FILLER, k=12), "so so"]
            first, second = ("cat", "dog") if number % 2 else ("dog", "cat")
            text = " ".join([*words, *words, first, *words[:5], "so so", second, "so so"])
            ordered.append({"text": text, "label": list(KINDS)[number % 2]})
        return [*rare_word_rows(half), *ordered]

    options = {"model": BERT_TINY, "learning_rate": 1e-3, "batch_size": 16, "epochs": 8}
    options |= {"cascade": True, "embedding_model": pretrained, "validation": rows(1, 100)}
    result = lengthwise.train(rows(0, 400), "model", **options)
    assert [stage["kept"] for stage in result["stages"]] == [True, True, True]
    lengthwise.export("model", "exported")
    for model in ("model", "exported"):
        found = lengthwise.evaluate(rows(3, 100), model)
        assert found["accuracy"] > 0.95
        assert found["answered_by"]["embeddings"] > 20 and found["answered_by"]["transformer"] > 20


@pytest.mark.slow
def test_ray_trains_and_predicts_as_one_process_does(cluster, pretrained):
    options = {"stages": "linear,embeddings", "embedding_model": pretrained}
    answers = {}
    for engine in ("local", "ray"):
        lengthwise.train(rare_word_rows(0) + rare_word_rows(2)[30:120], engine, engine=engine, **options)
        answers[engine] = lengthwise.predict(rare_word_rows(1), engine, engine=engine)
    assert "embeddings" in {row["answered_by"] for row in answers["ray"]}
    assert answers["ray"] == [
        row | {"score": pytest.approx(row["score"], abs=1e-4)} for row in answers["local"]
    ]
