"""Jobs, GPUs, S3 and a lost node, on a real Ray of three nodes. The last two tests each end one of them."""

import json
import os
import secrets
import signal
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import boto3
import psutil
import pytest
import requests
from classification.test_regression import scored_rows
from jobs.test_filtering import PATTERN, check_outputs, write_shards
from moto.server import ThreadedMotoServer
from processes import job
from servers import free_port, is_healthy
from support import QUICK_TRAINING, ROOT, read_jsonl, real_reviews, topic_rows, write_jsonl

import lengthwise
from lengthwise import Shortener

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store():
    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    url = f"http://127.0.0.1:{port}"
    environment = {name.upper(): value for name, value in keys.items()}
    environment |= {
        "AWS_ENDPOINT_URL": url,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        yield boto3.resource("s3", endpoint_url=url, **keys).create_bucket(Bucket="bucket")
    server.stop()


@pytest.fixture(scope="module")
def nodes(store, tmp_path_factory):
    note, port = tmp_path_factory.mktemp("cluster") / "where.json", free_port()
    environment = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    with job(
        note, port, program=(sys.executable, str(ROOT / "tests/cluster_host.py")), **environment
    ) as host:
        host.wait_until(lambda: note.exists() and note.read_text())
        where = json.loads(note.read_text())
        yield SimpleNamespace(**where, url=f"http://127.0.0.1:{port}", environment=environment, host=host)


def run(nodes, *words, **changes):
    with job(*words, **nodes.environment | changes) as running:
        return running.finish()


def reviews_file(count):
    texts = [text for text, _ in real_reviews(count)]
    return texts, Path(write_jsonl("in.jsonl", [{"text": text} for text in texts])).resolve()


def actors_by_node(nodes, kind="MapWorker"):
    def hosted(raylet):
        with suppress(psutil.Error):
            return sum(kind in " ".join(child.cmdline()) for child in psutil.Process(raylet).children())

    return [hosted(raylet) for raylet in nodes.raylets]


def end_a_node_with(nodes, kind):
    busy = [count or 0 for count in actors_by_node(nodes, kind)]
    assert max(busy) > 0
    raylet = psutil.Process(nodes.raylets[busy.index(max(busy))])
    for process in [*raylet.children(recursive=True), raylet]:
        process.kill()


def test_a_submitted_job_gets_its_arguments_unchanged_and_gives_its_status(nodes, tiny_model):
    text = """it's "$HOME" and `id`; $(id) \\n * é"""
    submit = ["submit", "--dashboard", nodes.url, "--"]
    status, output, errors = run(nodes, *submit, "shorten", "--text", text, "--keep", 1, "--method", "head")
    assert status == 0 and text in output.splitlines(), errors + output
    status, output, _ = run(nodes, *submit, "inspect", "/no such/file.csv")
    assert status == 2 and "does not exist" in output

    Path("my script.py").write_text("import sys, lengthwise\nprint(lengthwise.__file__)\nsys.exit(7)")
    status, output, _ = run(nodes, *submit, "my script.py")
    assert status == 7 and "py_modules_files" in output


def test_a_job_reads_and_writes_s3_without_being_waited_for(nodes, store, tiny_model):
    texts, path = reviews_file(100)
    store.upload_file(path, "in/a.jsonl")
    command = ["shorten", "s3://bucket/in/*.jsonl", "-o", "s3://bucket/parts", "--model", tiny_model()]
    status, output, errors = run(
        nodes,
        "submit",
        "--dashboard",
        nodes.url,
        "--no-wait",
        "--json",
        "--",
        *command,
        "--gpus-per-worker",
        0,
    )
    assert status == 0, errors
    headers = {"Authorization": f"Bearer {nodes.environment['RAY_AUTH_TOKEN']}"}
    about = f"{nodes.url}/api/jobs/{json.loads(output)['job_id']}"
    nodes.host.wait_until(lambda: requests.get(about, headers=headers).json()["end_time"], pause=1)
    assert requests.get(about, headers=headers).json()["status"] == "SUCCEEDED", requests.get(
        f"{about}/logs", headers=headers
    ).json()
    found = json.loads(run(nodes, "inspect", "s3://bucket/parts", "--show", 100, "--json")[1])
    expected = Shortener(model=tiny_model()).shorten(texts)
    assert [row["short_text"] for row in found["first_rows"]] == [result.text for result in expected]
    assert not list(store.objects.filter(Prefix=".parts"))


def test_overwriting_a_name_with_brackets_on_s3_spares_its_neighbour(nodes, store, tiny_model):
    _, path = reviews_file(3)
    store.upload_file(path, "run1/mine.jsonl")
    words = ["shorten", path, "-o", "s3://bucket/run[1]", "--model", tiny_model(), "--method", "head"]
    for _ in range(2):
        status, _, errors = run(nodes, *words, "--overwrite")
        assert status == 0, errors
    names = {each.key for each in store.objects.all() if "run" in each.key.partition("/")[0]}
    assert names == {
        "run1/mine.jsonl",
        "run[1]/_SUCCESS",
        "run[1]/_lengthwise.json",
        "run[1]/part-00000000.parquet",
    }


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_a_filter_on_s3_that_is_stopped_leaves_neither_output_and_then_goes_on(nodes, store, engine):
    lengthwise.train(scored_rows(300), "scorer", linear=True)
    for name in (rows := write_shards()):
        store.upload_file(f"shards/{name}", f"shards/{name}")
    where = ["--address", nodes.address, "--gpus-per-worker", 0] if engine == "ray" else ["--engine", "local"]
    words = [
        "predict",
        Path("scorer").resolve(),
        f"s3://bucket/{PATTERN}",
        "--keep-top",
        0.2,
        "--mirror",
        *where,
    ]
    words += ["-o", f"s3://bucket/{engine}/kept", "--rejected"]

    def written():
        return {each.key for each in store.objects.filter(Prefix=f"{engine}/")}

    status, _, errors = run(nodes, *words, "s3://bucket/shards")
    assert status == 2 and not written(), errors
    words.append(f"s3://bucket/{engine}/dropped")
    with job(*words, **nodes.environment) as running:
        running.wait_until(lambda: any("part-" in key for key in written()), pause=0.01)
        running.process.send_signal(signal.SIGTERM)
        if running.finish()[0] == 130:
            assert not any(key.endswith("_SUCCESS") and ".unfinished" not in key for key in written())
            status, _, errors = run(nodes, *words)
            assert status == 0, errors
    for key in written():
        Path(key).parent.mkdir(parents=True, exist_ok=True)
        store.download_file(key, key)
    check_outputs(rows, "scorer", f"{engine}/kept", f"{engine}/dropped")
    assert {path.name for path in Path(engine).iterdir()} == {"kept", "dropped"}


def test_training_continues_from_a_checkpoint_on_s3_and_its_model_is_used_from_there(nodes, store):
    store.upload_file(write_jsonl("train.jsonl", topic_rows(900)), "train.jsonl")
    on_cluster = ["--address", nodes.address, "--gpus-per-worker", 0, "--workers", 2, "--json"]
    train = ["train", "s3://bucket/train.jsonl", "-o", "s3://bucket/model", *QUICK_TRAINING, *on_cluster]
    seen = set()

    def has_a_whole_checkpoint():
        seen.update(
            each.key for each in store.objects.filter(Prefix=".model") if each.key.endswith("state.pt")
        )
        return len(seen) > 1

    with job(*train, "--checkpoint-steps", 20, **nodes.environment) as running:
        running.wait_until(has_a_whole_checkpoint, pause=0.2)
        running.process.send_signal(signal.SIGTERM)
        assert running.finish()[0] == 130
    status, output, errors = run(nodes, *train)
    assert status == 0, errors
    assert json.loads(output)["resumed_from_step"] > 0

    predict = ["predict", "s3://bucket/model", "s3://bucket/train.jsonl", "-o", "s3://bucket/out.jsonl"]
    status, _, errors = run(nodes, *predict, "--limit", 60, *on_cluster)
    assert status == 0, errors
    store.download_file("out.jsonl", "out.jsonl")
    assert Counter(row["prediction"] == row["label"] for row in read_jsonl("out.jsonl")) == {True: 60}


def test_each_mistake_gets_a_prompt_message(nodes, tiny_model):
    _, path = reviews_file(20)
    shorten = ["shorten", path, "-o", "out.csv", "--model", tiny_model(), "--address"]
    closed, wrong = f"127.0.0.1:{free_port()}", {"RAY_AUTH_TOKEN": "wrong"}
    # Every process finds its own working directory there, so the workers miss what the driver sees.
    unseen = ["shorten", "/proc/self/cwd/in.jsonl", *shorten[2:], nodes.address, "--gpus-per-worker", 0]
    for words, changes, message in [
        ([*shorten, closed], {}, "can't be joined"),
        ([*shorten, nodes.address], wrong, "refused the token"),
        ([*shorten, nodes.url.removeprefix("http://")], {}, "not a Ray head"),
        ([*shorten, nodes.address, "--workers", 3], {}, "can have 2 GPUs"),
        (unseen, {}, "can't see /proc/self/cwd/in.jsonl"),
        (["submit", "--dashboard", closed, "--", "inspect", path], {}, "No Ray dashboard answers"),
        (["submit", "--dashboard", nodes.url, "--", "inspect", path], wrong, "refused the token"),
    ]:
        with job(*words, **nodes.environment | changes) as running:
            status, _, errors = running.finish(seconds=90)
        assert status in (1, 2) and message in errors and "Traceback" not in errors, errors

    older = "import ray; ray.__version__ = '2.0.0'; from lengthwise.cli import main; main()"
    with job(*shorten, nodes.address, program=(sys.executable, "-c", older), **nodes.environment) as running:
        assert "Version mismatch" in running.finish(seconds=90)[2]


def test_a_missing_package_is_named_and_can_be_installed(nodes):
    needing = (
        "import lengthwise.engines.ray.submit as j, lengthwise.cli as c; own = j.package_requirements(); "
    )
    needing += "j.package_requirements = lambda: [*own, 'tomli-w']; c.main()"
    Path("uses.py").write_text("import tomli_w, lengthwise")
    for options, expected in (([], 1), (["--install"], 0)):
        words = ["submit", "--dashboard", nodes.url, *options, "--", "uses.py"]
        with job(*words, program=(sys.executable, "-c", needing), **nodes.environment) as running:
            status, output, errors = running.finish()
        assert status == expected and (options or "lacks tomli-w (it has none)" in errors), errors + output


@pytest.mark.parametrize(("share", "each"), [(1, 1), (0.5, 2)])
def test_actors_spread_over_the_gpus_of_all_nodes(nodes, tiny_model, share, each):
    # The pools before and after a GPU pool hold no GPU, and may lie anywhere.
    script = f"""
import json, ray, pyarrow as pa, lengthwise, time
from lengthwise.core.options import EngineOptions
from lengthwise.actors import Step
from lengthwise.engines.ray.rows import RayRows
def where(table):
    time.sleep(0.2)
    context = ray.get_runtime_context()
    place = f"{{context.get_node_id()}} {{ray.get_gpu_ids()}}"
    return pa.table({{"place": [place], "actor": [context.get_actor_id()]}})
lengthwise.connect({nodes.address!r})
steps = [Step(lambda device: where, has_model=True)]
rows = RayRows(ray.data.range(2048 * 60), EngineOptions(gpus_per_worker={share})).map(steps).dataset
print(json.dumps({{row["actor"]: row["place"] for row in rows.take_all()}}))
"""
    with job(program=(sys.executable, "-c", script), **nodes.environment) as running:
        status, output, errors = running.finish()
    assert status == 0, errors
    places = Counter(json.loads(output.splitlines()[-1]).values())
    assert list(places.values()) == [each, each] and all(place.endswith("[0]") for place in places)


def test_the_server_deploys_to_the_cluster_and_outlives_the_command(nodes, tiny_model):
    options = [
        "--port",
        free_port(),
        "--methods",
        "attention",
        "--model",
        tiny_model(),
        "--gpus-per-worker",
        0.25,
    ]
    status, output, errors = run(nodes, "serve", "--address", nodes.address, *options, "--json")
    assert status == 0, errors
    nodes.host.wait_until(lambda: is_healthy(json.loads(output)["url"]), seconds=30)
    answer = requests.post(json.loads(output)["url"] + "/v1/shorten", json={"inputs": ["one two three four"]})
    assert answer.json()["results"][0]["tokens_out"] == 2
    with job("shutdown", "-y", "-a", nodes.url, program=("serve",), **nodes.environment) as running:
        assert running.finish()[0] == 0


def test_a_node_that_dies_mid_job_loses_and_doubles_no_row(nodes, tiny_model):
    texts, path = reviews_file(8000)
    words = ["shorten", path, "-o", "out.jsonl", "--model", tiny_model(), "--address", nodes.address]
    with job(*words, "--gpus-per-worker", 0.5, "--workers", 2, **nodes.environment) as running:
        running.wait_until(lambda: len(list(Path().glob(".out.jsonl.unfinished/part-*"))) >= 3)
        assert not Path("out.jsonl").exists()
        end_a_node_with(nodes, "MapWorker")
        status, _, errors = running.finish()
    assert status == 0, errors
    expected = Shortener(model=tiny_model()).shorten(texts)
    assert [row["short_text"] for row in read_jsonl("out.jsonl")] == [result.text for result in expected]


def test_training_goes_on_when_a_node_dies(nodes, tiny_model):
    path = Path(write_jsonl("in.jsonl", topic_rows(600))).resolve()
    words = [
        "train",
        path,
        "-o",
        "model",
        "--model",
        tiny_model(),
        "--batch-size",
        8,
        "--checkpoint-steps",
        10,
    ]
    on_cluster = ["--address", nodes.address, "--gpus-per-worker", 0, "--workers", 2, "--json"]
    with job(*words, *on_cluster, **nodes.environment) as running:
        running.wait_until(Path(".model.unfinished/run/latest").exists)
        end_a_node_with(nodes, "RayTrainWorker")
        status, output, errors = running.finish()
    assert status == 0 and "A worker was lost" in errors, errors
    assert 0 < json.loads(output)["resumed_from_step"] < json.loads(output)["steps"]
