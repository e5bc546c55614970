"""How the engines feed a GPU, counted on a CPU: which rows reach it, in what batches, and for how long."""

import json
import os
import pickle
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import ray
import ray.cloudpickle
from support import ROOT, read_jsonl, topic_rows, write_jsonl

import lengthwise
from lengthwise import UsageError
from lengthwise.actors import Step
from lengthwise.core.arrays import bounds_of
from lengthwise.core.options import EngineOptions
from lengthwise.corpus.memory import open_table
from lengthwise.engines import gpu_sharing, local
from lengthwise.engines.base import GPU_BATCH_ROWS, WorkerLost
from lengthwise.engines.local import LocalEngine
from lengthwise.engines.ray import networks
from lengthwise.engines.ray.engine import RayEngine
from lengthwise.engines.ray.pools import Cluster, assign_pools
from lengthwise.networks.inputs import GPU_BATCH_TOKENS, Sequences

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers can't import the tests

TOKENS = 40  # of each hard row


def toy_cascade(networks):
    """Every fifth row is hard. Its tokens are copies of its number, and the network adds them up."""

    def transform(table):
        numbers = table["n"].to_numpy()
        hard = numbers % 5 == 0
        ids = np.repeat(numbers[hard], TOKENS).astype(np.int32)
        sequences = Sequences(bounds_of([TOKENS] * hard.sum()), ids, np.zeros(len(ids), np.int8))
        answers = np.full(len(table), -1)
        answers[hard] = networks["sum"](sequences)[:, 0]
        return table.append_column("answer", pa.array(answers))

    return transform


def load_network(log, on_call, device):
    def forward(sequences):
        call = {"tokens": len(sequences.ids), "bytes": len(pickle.dumps(sequences)), "process": os.getpid()}
        with Path(log).open("a") as file:
            print(json.dumps(call | {"device": device}), file=file)
        on_call()
        return np.add.reduceat(sequences.ids, sequences.bounds[:-1])[:, None]

    return forward


def toy_step(on_call=lambda: None):
    unused = partial(pytest.fail, "A network that no row reaches was loaded.")
    load = partial(load_network, Path("calls").resolve(), on_call)
    return Step(toy_cascade, networks={"sum": load, "unused": unused})


def calls():
    return [json.loads(line) for line in Path("calls").read_text().splitlines()]


def corpus_of(rows):
    return open_table(pa.table({"n": range(rows), "text": ["word " * 100] * rows}))


def expected(rows):
    return [n * TOKENS if n % 5 == 0 else -1 for n in range(rows)]


def answers(tables):
    return pa.concat_tables(tables)["answer"].to_pylist()


def refuse():
    raise UsageError("The model's folder is gone.")


@pytest.fixture
def local_gpu(monkeypatch):
    monkeypatch.setattr(local, "means_cpu", lambda device: False)
    monkeypatch.setattr(gpu_sharing, "_PATIENCE_SECONDS", 0.3)  # the tests' machine may be busy
    return LocalEngine(EngineOptions())


def test_hard_rows_of_several_tables_fill_a_batch_and_keep_their_order(local_gpu):
    rows = 24 * GPU_BATCH_ROWS
    assert answers(local_gpu.read(corpus_of(rows)).map([toy_step()]).tables()) == expected(rows)
    tokens = [call["tokens"] for call in calls()]
    assert sum(tokens) == TOKENS * len(range(0, rows, 5))
    assert GPU_BATCH_ROWS / 5 * TOKENS < GPU_BATCH_TOKENS / 3 < GPU_BATCH_TOKENS <= min(tokens[:-1])


def test_chunks_are_prepared_while_a_model_runs_and_committed_in_order(local_gpu):
    prepared, committed, running = threading.Semaphore(0), {}, threading.Lock()

    def prepare(table):
        prepared.release()
        return table

    def model(table):
        assert running.acquire(blocking=False)
        if table["n"][0].as_py() == 0:
            assert all(prepared.acquire(timeout=10) for _ in range(3))
        running.release()
        return table

    corpus = corpus_of(30_000)
    chunks = range(len(corpus.chunk_rows))
    steps = [Step.ready(prepare), Step(lambda device: model, has_model=True), toy_step()]
    _, done = local_gpu.map_chunks(corpus, {*chunks}, steps, None, committed.__setitem__)
    assert list(done) == [*chunks]
    assert answers(committed.values()) == expected(30_000)


def test_a_real_cascade_answers_alike_in_threads(monkeypatch):
    model = ROOT / "tests/released/9db24a5/samples/cascade"
    rows = write_jsonl("in.jsonl", topic_rows(600, seed=3))
    lengthwise.predict(rows, model, "alone.jsonl", explain=True)
    monkeypatch.setattr(local, "means_cpu", lambda device: False)
    lengthwise.predict(rows, model, "shared.jsonl", explain=True)
    assert "transformer" in {row["answered_by"] for row in read_jsonl("alone.jsonl")}
    for found, alone in zip(read_jsonl("shared.jsonl"), read_jsonl("alone.jsonl"), strict=True):
        assert (found["text"], found["answered_by"]) == (alone["text"], alone["answered_by"])
        assert found["score"] == pytest.approx(alone["score"], abs=1e-5)


def test_a_networks_error_ends_the_job_and_its_threads(local_gpu):
    threads = threading.active_count()
    with pytest.raises(UsageError, match="folder is gone"):
        list(local_gpu.read(corpus_of(30_000)).map([toy_step(refuse)]).tables())
    assert threading.active_count() <= threads


def test_a_scorer_and_the_networks_after_it_share_the_one_gpu(monkeypatch):
    monkeypatch.setattr(Cluster, "current", lambda: Cluster(16, 1, 1, memory=2**40))
    plain, scorer = Step.ready(len), Step(len, has_model=True)
    placed = assign_pools([plain, scorer, toy_step(), plain], EngineOptions(), None)
    assert [(len(steps), pool.actors, pool.gpus) for steps, pool in placed] == [
        (1, 4, 0),
        (1, 1, 0.5),
        (2, 11, 0),
    ]
    ((_, pool),) = assign_pools([toy_step(), plain], EngineOptions(), None)
    assert (pool.actors, pool.gpus) == (15, 0)


@pytest.fixture
def ray_gpu(cluster, monkeypatch):
    """The pools of a machine with a GPU, on a Ray that has none for the actors to reserve."""
    served = networks.served_by_gpus
    monkeypatch.setattr(Cluster, "current", lambda: Cluster(3, 1, 1, memory=2**40))
    monkeypatch.setattr(Cluster, "cpu_claim", lambda *_: 0.5)
    monkeypatch.setattr(networks, "served_by_gpus", lambda step, n, _, callers: served(step, n, 0, callers))
    return RayEngine(EngineOptions())


def test_only_the_hard_rows_token_ids_travel_to_the_gpu_actor(ray_gpu):
    def commit(folder, number, table):
        (folder / f"{number}.json").write_text(json.dumps(answers([table])))

    rows, hard_tokens = 20_000, 4000 * TOKENS
    corpus = corpus_of(rows)
    chunks = range(len(corpus.chunk_rows))
    workers, done = ray_gpu.map_chunks(corpus, {*chunks}, [toy_step()], None, partial(commit, Path.cwd()))
    assert (workers, sorted(done)) == (2, [*chunks])
    assert [n for chunk in chunks for n in json.loads(Path(f"{chunk}.json").read_text())] == expected(rows)
    assert len({call["process"] for call in calls()}) == 1
    assert sum(call["tokens"] for call in calls()) == hard_tokens
    assert sum(call["bytes"] for call in calls()) < 5.5 * hard_tokens


@pytest.mark.slow
def test_a_gpu_actor_starts_with_a_lazy_dataset_is_replaced_if_lost_and_ends_by_itself(ray_gpu):
    def die_once(marker):
        if not marker.exists():
            marker.touch()
            os._exit(1)

    mapped = ray_gpu.read(corpus_of(10_000)).map([toy_step(partial(die_once, Path("died").resolve()))])
    assert no_gpu_actor_is_left()
    assert answers(mapped.tables()) == expected(10_000)
    assert len({call["process"] for call in calls()}) == 2
    assert no_gpu_actor_is_left()


def no_gpu_actor_is_left():
    for _ in range(150):
        if not any(actor["namespace"] == "lengthwise" for actor in ray.util.list_named_actors(True)):
            return True
        time.sleep(0.2)
    return False


@pytest.mark.slow
@pytest.mark.parametrize(("on_call", "error"), [(refuse, UsageError), (partial(os._exit, 1), WorkerLost)])
def test_a_gpu_actors_error_or_repeated_death_is_named(ray_gpu, on_call, error):
    _, done = ray_gpu.map_chunks(corpus_of(100), {0}, [toy_step(on_call)], None, print)
    with pytest.raises(error) as raised:
        list(done)
    assert type(raised.value) is error
