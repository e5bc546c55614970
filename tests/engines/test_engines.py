"""Each job once on both engines, which must agree, and the choice between them."""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray.data
from support import (
    BERT_TINY,
    QUICK_TRAINING,
    biased_rows,
    cli,
    cli_json,
    leaning_rows,
    refusal,
    topic_rows,
    write_jsonl,
)

import lengthwise
from lengthwise import Shortener, UsageError, pipelines
from lengthwise.actors import Step
from lengthwise.actors.fine_tuning.worker import TrainingWorker
from lengthwise.core.options import EngineOptions
from lengthwise.core.progress import SILENT
from lengthwise.corpus import parallel_scan
from lengthwise.corpus.memory import open_table
from lengthwise.corpus.table_file import RecordFile
from lengthwise.corpus.writer import Parts
from lengthwise.engines import choice
from lengthwise.engines.local import LocalEngine
from lengthwise.engines.ray.pools import Cluster, assign_pools, size_pools
from lengthwise.engines.ray.rows import RayRows
from lengthwise.engines.ray.workers import OnChunk, pack
from lengthwise.jobs import run
from lengthwise.length_bias.commands import Audit
from lengthwise.shortening.job import scoring_steps

QUICK = {"model": BERT_TINY, "learning_rate": 1e-3, "batch_size": 16, "epochs": 1}


def outcome(found):
    """Drop the entries that describe the run rather than its result."""
    if isinstance(found, dict):
        of_the_run = ("engine", "workers", "output")
        return {k: outcome(v) for k, v in found.items() if "second" not in k and k not in of_the_run}
    if isinstance(found, list):
        return list(map(outcome, found))
    return pytest.approx(found, abs=1e-5) if isinstance(found, float) else found


def stop_at(patch, kind, method, calls):
    """Interrupt as Ctrl-C would, after this many calls."""
    real, left = getattr(kind, method), iter(range(calls))

    def counted(*given, **named):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return real(*given, **named)

    patch.setattr(kind, method, counted)


def test_shorten_begun_here_is_finished_by_two_workers(cluster, tiny_model, reviews, monkeypatch):
    pq.write_table(pa.table({"text": [None, "", *(text for text, _ in reviews)]}), "in.parquet")
    fitting = write_jsonl("train.jsonl", [{"text": text, "label": label} for text, label in reviews])
    words = ["shorten", "in.parquet", "--fit-on", fitting, "--model", tiny_model(), "--spans"]
    local = cli_json(*words, "-o", "local.parquet")
    with monkeypatch.context() as patch:
        stop_at(patch, Parts, "write", 3)
        cli(*words, "-o", "both.parquet", status=130)
    finished = cli(*words, "-o", "both.parquet", "--engine", "ray", "--json")
    found = json.loads(finished.stdout)
    assert "Continuing an interrupted run" in finished.stderr
    assert (local["engine"], found["engine"], found["workers"]) == ("local", "ray", 2)
    assert found == found | outcome(local)
    assert pq.read_table("both.parquet") == pq.read_table("local.parquet")


@pytest.mark.slow
def test_train_begun_here_ends_on_ray_with_equal_weights(cluster, tiny_model, monkeypatch):
    """More rows than one batch of 4,096, by which their order is decided."""
    rows = write_jsonl("in.jsonl", topic_rows(4300, filler=lambda label, draw: 2))
    words = [
        "train",
        rows,
        "--model",
        tiny_model(),
        "--epochs",
        1,
        "--batch-size",
        256,
        "--checkpoint-steps",
        4,
    ]
    local = cli_json(*words, "-o", "local")
    with monkeypatch.context() as patch:
        stop_at(patch, TrainingWorker, "_save", 1)
        cli(*words, "-o", "both", status=130)
    found = cli_json(*words, "-o", "both", "--engine", "ray")
    assert (found["engine"], found["workers"], found["resumed_from_step"]) == ("ray", 1, 4)
    assert Path("both/model.safetensors").read_bytes() == Path("local/model.safetensors").read_bytes()
    assert found["validation"] == outcome(local["validation"])
    assert sorted(path.name for path in Path().iterdir()) == ["both", "in.jsonl", "local"]


def test_audit_skew_and_rebalance(cluster):
    frame = pd.DataFrame(leaning_rows(1000))
    dataset, tiny = ray.data.from_pandas(frame).repartition(7), {"model": BERT_TINY}
    dataset.context.execution_options.preserve_order = True
    local = lengthwise.audit(frame, **tiny)
    assert local.pop("next_command") is None
    assert pipelines.audit(frame, **tiny) == local | {"engine": "ray"}
    skewed = lengthwise.skew(frame, upper=12, **tiny)
    assert pipelines.skew(dataset, upper=12, **tiny).take_all() == skewed.to_dict("records") != []
    cured = lengthwise.rebalance(frame, **tiny)
    assert "ends" in set(cured["edit"])
    assert pipelines.rebalance(dataset, **tiny).take_all() == cured.to_dict("records")
    windows = lengthwise.rebalance(frame, method="windows", **tiny)
    pd.testing.assert_frame_equal(
        lengthwise.rebalance(frame, method="windows", engine="ray", **tiny), windows
    )


@pytest.mark.slow
def test_a_users_dataset_stays_in_order(cluster, tiny_model):
    rows = topic_rows(5000)
    pq.write_table(pa.Table.from_pylist(rows), "in.parquet")
    shortener = Shortener("head-tail", 0.3, model=tiny_model())
    found = pipelines.shorten(ray.data.read_parquet(str(Path("in.parquet").resolve())), shortener)
    assert [row["short_text"] for row in found.take_all()] == shortener.transform(row["text"] for row in rows)


def test_predict_and_evaluate(cluster, topic_model):
    rows, model = topic_rows(70, seed=2), topic_model["output"]
    expected = outcome(lengthwise.predict(rows, model))
    assert pipelines.predict(datasets.Dataset.from_list(rows), model).take_all() == expected
    found = pipelines.evaluate(ray.data.from_items(rows), model)
    assert found == outcome(lengthwise.evaluate(rows, model)) | {"engine": "ray"}


def test_generate_and_evaluate_generated(cluster, random_generator):
    rows = topic_rows(12)
    written = lengthwise.generate(rows, random_generator, max_new_tokens=12)
    assert (
        pipelines.generate(write_jsonl("in.jsonl", rows), random_generator, max_new_tokens=12).take_all()
        == written
    )
    written[0]["generated_text"] = rows[1]["text"]
    local = lengthwise.evaluate_generated(written, train=rows, bertscore=False)
    assert local["copied_from_training"]["texts"] == 1 / 12
    assert pipelines.evaluate_generated(written, train=rows, bertscore=False) == local | {"engine": "ray"}


@pytest.mark.slow
def test_different_words_are_counted_across_blocks_and_only_sums_reach_the_driver(cluster, monkeypatch):
    draw, received, real = random.Random(0), [], RayRows.tables
    texts = [[f"w{draw.randrange(300)}" for _ in range(9)] for _ in range(13_000)]
    rows = [{"generated_text": " ".join(words)} for words in texts]
    monkeypatch.setattr(RayRows, "tables", lambda own: (received.append(t.nbytes) or t for t in real(own)))
    found = pipelines.evaluate_generated(rows, train=[{"text": " ".join(texts[7])}], bertscore=False)
    pairs = {pair for words in texts for pair in pairwise(words)}
    assert found["diversity"]["generated"]["distinct_1"] == 300 / (9 * 13_000)
    assert found["diversity"]["generated"]["distinct_2"] == len(pairs) / (8 * 13_000)
    assert found["copied_from_training"]["texts"] == 1 / 13_000
    assert sum(received) < 10_000


def test_a_large_text_file_is_scanned_by_rays_workers(cluster, monkeypatch):
    rows, scanned_here = write_jsonl("in.jsonl", biased_rows(300)), []
    monkeypatch.setattr(run, "SPREAD_BYTES", 1)
    monkeypatch.setattr(parallel_scan, "SMALLEST_BYTES", 2**14)
    monkeypatch.setattr(RecordFile, "scanned_batches", lambda *given: scanned_here.append(given))
    corpus = run.Run(Audit(data=rows, engine="ray"), SILENT, False).open().corpus
    assert (corpus.rows, scanned_here) == (300, [])
    assert corpus.value_counts("label") == Counter(row["label"] for row in biased_rows(300))


@pytest.mark.slow
def test_compare_remedies(cluster):
    rows, options = biased_rows(160), {"test": biased_rows(40, 1), "methods": ["windows"], **QUICK}
    found = pipelines.compare_remedies(rows, "ray", workers=1, **options)
    assert found["variants"] == [
        own | outcome(local)
        for own, local in zip(
            found["variants"], lengthwise.compare_remedies(rows, "local", **options)["variants"], strict=True
        )
    ]


@pytest.mark.slow
def test_compare_shortening(cluster):
    options = {"test": topic_rows(40, 1), "methods": ["guided"], "controls": [], "keep": [0.2], **QUICK}
    options |= {"scorer_model": BERT_TINY}
    local = lengthwise.compare_shortening(topic_rows(160), "local", **options)
    found = pipelines.compare_shortening(topic_rows(160), "ray", workers=1, **options)
    assert found["variants"] == [
        own | outcome(other) for own, other in zip(found["variants"], local["variants"], strict=True)
    ]


@pytest.mark.slow
def test_compare_layers(cluster, topic_model, tiny_model):
    options = {"classifier": topic_model["output"], "scorer_model": tiny_model()}
    local = lengthwise.compare_layers(topic_rows(45), "local", **options)
    assert pipelines.compare_layers(topic_rows(45), "ray", **options)["layers"] == local["layers"]


@pytest.mark.slow
def test_train_generator(cluster, random_generator):
    options = {"model": random_generator, "shortener": Shortener("head", model=BERT_TINY), "epochs": 1}
    lengthwise.train_generator(topic_rows(40), "local", **options)
    pipelines.train_generator(topic_rows(40), "ray", **options)
    assert Path("ray/model.safetensors").read_bytes() == Path("local/model.safetensors").read_bytes()


@pytest.mark.slow
def test_two_workers_share_the_training_and_evaluate_every_test_row(cluster):
    files = [
        write_jsonl("in.jsonl", topic_rows(300)),
        "--test",
        write_jsonl("test.jsonl", topic_rows(101, 1)),
    ]
    found = cli_json("train", *files, "-o", "model", *QUICK_TRAINING, "--workers", 2)
    assert (found["engine"], found["workers"], found["test"]["rows"]) == ("ray", 2, 101)
    assert found["accuracy"] > 0.9


def test_workers_that_end_with_different_models_are_an_error(monkeypatch):
    from types import SimpleNamespace

    import torch

    def other_weights(digests, own):
        digests[:] = [own, "another"]

    worker = TrainingWorker.__new__(TrainingWorker)
    worker.network, worker.training = SimpleNamespace(model=torch.nn.Linear(1, 1)), SimpleNamespace(workers=2)
    monkeypatch.setattr(torch.distributed, "all_gather_object", other_weights)
    with pytest.raises(lengthwise.LengthwiseError, match="different models"):
        worker._agreed_digests()


def test_a_small_job_never_imports_ray(tiny_model):
    script = (
        "import sys, lengthwise as lw; lw.audit(sys.argv[1], model=sys.argv[2]); print('ray' in sys.modules)"
    )
    words = [sys.executable, "-c", script, write_jsonl("in.jsonl", topic_rows(90)), tiny_model()]
    assert subprocess.check_output(words, text=True) == "False\n"


@pytest.mark.parametrize(
    ("asked", "rows", "gpus", "variable", "expected"),
    [
        ({}, 10, 0, None, "local"),
        ({}, 10, 1, None, "local"),
        ({}, 10, 2, None, "ray"),
        ({"gpus_per_worker": 0}, 10, 2, None, "local"),
        ({"gpus_per_worker": 0.5}, 10, 1, None, "ray"),
        ({}, 4000, 0, None, "ray"),
        ({"workers": 1}, 4000, 0, None, "local"),
        ({"engine": "local"}, 4000, 0, "RAY_ADDRESS", "local"),
        ({"workers": 2}, 10, 0, None, "ray"),
        ({"address": "127.0.0.1:6379"}, 10, 0, None, "ray"),
        ({}, 10, 0, "RAY_ADDRESS", "ray"),
        ({}, 10, 0, "RAY_JOB_CONFIG_JSON_ENV_VAR", "ray"),
    ],
)
def test_auto_takes_ray_where_it_pays(monkeypatch, asked, rows, gpus, variable, expected):
    monkeypatch.setattr(choice, "_gpus", lambda: gpus)
    monkeypatch.setattr(choice, "usable_cores", lambda: 2)
    monkeypatch.setattr(os, "environ", dict(os.environ) | ({variable: "set"} if variable else {}))
    corpus = open_table([{"text": "word " * 2000}] * rows)
    assert choice.choose_engine(EngineOptions(**asked), [corpus], False, True) == expected


def test_the_local_engine_refuses_what_it_cannot_do():
    words = ["audit", write_jsonl("in.jsonl", topic_rows(9)), "--model", BERT_TINY, "--engine", "local"]
    assert "several --workers" in refusal(*words, "--workers", 2)


@pytest.mark.parametrize("sizes", [[1], [5000], [3, 0, 4093, 1, 9000], [4096, 4096]])
def test_local_rows_are_batched_alike_however_they_came(sizes):
    numbers, first = [], 0
    for size in sizes:
        numbers.append(pa.table({"n": pa.array(range(first, first + size), pa.int64())}))
        first += size
    rows = LocalEngine(EngineOptions()).read(open_table(numbers[0]))._of(lambda: numbers).materialize()
    batches = [table["n"].to_pylist() for table in rows.apply(lambda table: table).tables()]
    assert batches == [list(range(at, min(at + 4096, first))) for at in range(0, first, 4096)]


def test_only_the_model_gets_a_gpu_pool_and_chunks_pass_between_pools_whole(tiny_model, reviews, monkeypatch):
    from lengthwise.core.columns import Columns
    from lengthwise.shortening.steps import AddedColumns, Rebuild

    monkeypatch.setattr(Cluster, "current", lambda: Cluster(16, 2, 1, memory=2**40))
    texts, pairs = [text for text, _ in reviews[:20]], [None, *(text[:50] for text, _ in reviews[1:20])]
    shortener, columns, committed = Shortener(model=tiny_model()), Columns("a", "b"), {}
    rebuild = Step.ready(Rebuild(shortener._spec, columns, AddedColumns(True, False, False)))
    placed = assign_pools([*scoring_steps(shortener._spec, columns), rebuild], EngineOptions(), None)
    assert [(len(steps), pool.gpus) for steps, pool in placed] == [(1, 0), (1, 1), (1, 0)]

    packed = pack(7, pa.table({"a": texts, "b": pairs}))
    for (steps, _), commit in zip(placed, (None, None, committed.__setitem__), strict=True):
        packed = OnChunk(steps, None, commit, "cpu")(packed)
    expected = shortener.shorten(texts, pairs)
    assert committed[7]["short_text"].to_pylist() == [result.text for result in expected]
    assert committed[7]["short_pair"].to_pylist() == [result.pair for result in expected]


@pytest.mark.parametrize(
    ("cpus", "nodes", "gpus", "workers", "expected"),
    [
        # Actors, each one's logical CPUs and threads, and the actors of each CPU pool beside a GPU pool.
        (1, 1, 0, None, (1, 0, 1, [])),
        (2, 1, 0, None, (2, 0.5, 1, [])),
        (2, 1, 0, 1, (1, 1, 2, [])),
        (3, 3, 0, None, (3, 0, 1, [])),
        (4, 2, 0, None, (4, 0.5, 1, [])),
        (96, 1, 0, None, (96, 0.98, 1, [])),
        (2, 1, 1, None, (1, 0.33, 1, [1, 1])),
        (16, 1, 1, None, (1, 0.93, 1, [4, 11])),
        (96, 1, 1, None, (1, 1, 5, [5, 11])),
        (96, 1, 8, None, (8, 0.98, 1, [25, 63])),
    ],
)
def test_pools_use_the_cluster_and_leave_each_node_a_cpu(cpus, nodes, gpus, workers, expected):
    cluster = Cluster(cpus, gpus, nodes, memory=2**42)
    pools = size_pools(cluster, EngineOptions(workers=workers), wants_gpu=True, helper_work=[2, 5])
    model = pools.model
    assert (model.actors, model.cpus, model.threads, [pool.actors for pool in pools.helpers]) == expected


def test_gpu_shares_and_too_many_gpus():
    cluster = Cluster(16, 2, 1, memory=2**40)
    assert size_pools(cluster, EngineOptions(gpus_per_worker=0.25), wants_gpu=True).model.actors == 8
    assert size_pools(cluster, EngineOptions(gpus_per_worker=0), wants_gpu=True).model.actors == 16
    with pytest.raises(UsageError, match="2 GPUs"):
        size_pools(cluster, EngineOptions(workers=3), wants_gpu=True)


@pytest.mark.slow
def test_augment_and_its_comparison(cluster, random_generator):
    rows = topic_rows(96, labels=("cooking", "sport") * 3 + ("cooking", "weather"))
    options = {"generator": random_generator, "max_new_tokens": 12}
    dataset = ray.data.from_items(rows)
    dataset.context.execution_options.preserve_order = True
    assert pipelines.augment(dataset, **options).take_all() == lengthwise.augment(rows, **options)
    options |= {"test": topic_rows(30, 1), "linear": True, "model": BERT_TINY}
    found = pipelines.compare_augmentation(dataset, "ray", **options)
    local = lengthwise.compare_augmentation(rows, "local", **options)
    assert [variant["macro_f1"] for variant in found["variants"]] == [
        variant["macro_f1"] for variant in local["variants"]
    ]


@pytest.mark.slow
def test_a_dataset_in_another_script_is_counted_by_a_multilingual_model(cluster):
    dataset = ray.data.from_items([{"text": "ของส่งช้ามาก" * (1 + n % 5), "label": n % 2} for n in range(40)])
    with pytest.warns(UserWarning, match="runs with --model FacebookAI/xlm-roberta-base"):
        assert pipelines.audit(dataset)["rows"] == 40


def test_a_pipeline_trains_the_stages_that_the_function_does(cluster):
    rows = topic_rows(60)
    assert pipelines.train(rows, "linear", linear=True)["kind"] == "linear"
    with (
        patch.object(pipelines, "run_job", side_effect=KeyboardInterrupt) as job,
        pytest.raises(KeyboardInterrupt),
    ):
        pipelines.train(rows, "default")
    assert job.call_args.args[0].cascade
