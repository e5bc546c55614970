"""One `lengthwise serve` process with every model and a key. The last test ends it."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest
import requests
import transformers
import yaml
from processes import job
from prometheus_client.parser import text_string_to_metric_families
from servers import free_port, is_healthy, listeners, served
from support import ROOT, cli_json, topic_rows

from lengthwise import Shortener

KEY, SECRET = "a-key-for-this-test", "Xylophonist"
TEXTS = [
    "😀 The <b>plot</b> was not good, but (a+)+$ the acting was superb. Twice. So it goes.",
    "",
    "a b c d",
]
CLAUSES = "The plot was thin, but the acting was superb. " * 25
SLOW = {"inputs": [{"keywords": f"word{n}"} for n in range(16)], "max_new_tokens": 60, "top_k": 0}


@pytest.fixture(scope="module")
def models(tiny_model, random_generator, tmp_path_factory):
    rows, guided = topic_rows(60), tmp_path_factory.mktemp("guided")
    fitted = Shortener("guided", 0.25, model=tiny_model()).fit(
        *zip(*(row.values() for row in rows), strict=True)
    )
    fitted.save(guided)
    classifier = tiny_model("bert", "AutoModelForSequenceClassification")
    return {
        "model": tiny_model(),
        "shortener": guided,
        "classifier": classifier,
        "generator": random_generator,
    }


@pytest.fixture(scope="module")
def server(models, tmp_path_factory):
    config = yaml.safe_load((ROOT / "serve/cpu.yaml").read_text())
    queue = {"name": "generate", "max_ongoing_requests": 2, "max_queued_requests": 4}
    config["applications"][0]["deployments"].append(queue)
    (path := tmp_path_factory.mktemp("config") / "serve.yaml").write_text(yaml.safe_dump(config))
    options = [word for name, value in models.items() for word in (f"--{name}", value)]
    with served("--config", path, *options, "--sentence-model", models["model"], key=KEY) as running:
        yield running


@pytest.fixture
def post(server):
    def send(route, body=None, key=KEY, **options):
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        return requests.post(f"{server.url}/v1/{route}", json=body, headers=headers, timeout=120, **options)

    return send


def results(response):
    assert response.status_code == 200, response.text
    return response.json()["results"]


@pytest.mark.parametrize("method", ["attention", "guided", "similarity", "head", "head-tail", "random"])
def test_every_method_equals_the_python_call(post, models, method):
    shortener = Shortener(method, 0.4, model=models["model"], seed=3)
    if method == "guided":
        shortener = Shortener.load(models["shortener"], keep=0.4)
    assert results(post("shorten", {"inputs": TEXTS, "keep": 0.4, "method": method, "seed": 3})) == [
        {
            "text": r.text,
            "spans": list(map(list, r.spans)),
            "tokens_in": r.tokens_in,
            "tokens_out": r.tokens_out,
        }
        for r in shortener.shorten(TEXTS)
    ]


def test_protect_is_a_literal_string(post):
    (result,) = results(post("shorten", {"inputs": TEXTS[:1], "max_tokens": 1, "protect": ["(a+)+$"]}))
    assert result["text"] == "(a+)+$"


def test_classifying_equals_transformers(post, models):
    expected = transformers.pipeline("text-classification", models["classifier"])(TEXTS)
    first, empty, last = results(post("classify", {"inputs": TEXTS}))
    assert (empty["label"], empty["score"], empty["scores"]) == (None, None, {})
    for found, theirs in zip((first, last), expected[::2], strict=True):
        assert (found["label"], found["score"]) == (theirs["label"], pytest.approx(theirs["score"], abs=1e-4))
        assert sum(found["scores"].values()) == pytest.approx(1, abs=1e-4)


def test_generating_from_a_text_or_its_keywords_equals_the_command(post, models):
    (first,) = results(post("generate", {"inputs": [{"text": TEXTS[0], "label": "sport"}], "seed": 5}))
    assert first["keywords"] == Shortener.load(models["generator"]).shorten(TEXTS[:1])[0].text.split()
    body = {"inputs": [{"keywords": first["keywords"], "label": "sport"}], "seed": 5}
    asked = ["--keywords", json.dumps(first["keywords"]), "--label", "sport", "--seed", 5]
    assert results(post("generate", body)) == [first]
    assert first["text"] == cli_json("generate", models["generator"], *asked)["generated_text"]


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        ("shorten", {"inputs": ["a"] * 257}, 422, "256"),
        ("shorten", {"inputs": [SECRET * 10_000]}, 422, "100000"),
        ("shorten", {"inputs": ["a" * 90_000] * 30}, 413, "bytes"),
        ("shorten", {"inputs": ["\ud83d"]}, 422, "inputs.0"),
        ("shorten", {"inputs": ["a"], "model": "/a/folder"}, 422, "model"),
        ("shorten", {"inputs": [SECRET], "keep": 0.5, "max_tokens": 3}, 422, "not both"),
        ("classify", {"inputs": ["a"], "pairs": []}, 422, "as many"),
        ("classify", {"inputs": [CLAUSES] * 256, "pairs": [CLAUSES] * 256, "explain": True}, 422, "300,000"),
        ("generate", {"inputs": [{"keywords": "a"}], "max_new_tokens": 521}, 422, "520"),
        ("generate", {"inputs": [{"keywords": SECRET, "label": "music"}]}, 422, "'cooking', 'sport'"),
        ("nothing", {}, 404, "/docs"),
    ],
    ids=range(11),
)
def test_a_wrong_request_is_refused_in_one_form(post, route, body, status, words):
    response = post(route, body)
    assert (response.status_code, set(response.json())) == (status, {"error", "error_type"})
    assert words in response.json()["error"] and SECRET not in response.text


def test_a_body_without_a_stated_length_is_limited_too(post):
    assert post("shorten", data=(b" " * 2**16 for _ in range(40))).status_code == 413


def test_the_key_guards_the_models_and_the_metrics(post, server):
    assert post("shorten", {"inputs": ["a"]}, key="wrong").status_code == 401
    pages = ("/metrics", "/v1/info", "/", "/docs", "/openapi.json")
    assert [requests.get(server.url + page).status_code for page in pages] == [401, 401, 200, 200, 200]
    results(post("classify", {"inputs": ["a"]}))
    text = requests.get(f"{server.url}/metrics", headers={"Authorization": f"Bearer {KEY}"}).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert any(
        each.labels == {"route": "/v1/classify", "status": "200"} and each.value >= 1 for each in samples
    )


def test_nothing_listens_beyond_loopback(server):
    found = listeners(server)
    assert len({name for name, _ in found if "ServeReplica" in name}) == 4
    assert [(name, address) for name, address in found if not address.is_loopback] == []


def test_a_request_in_slices_equals_the_python_call(post, models, reviews):
    texts = [text for text, _ in reviews[:100]]
    expected = Shortener("random", 0.3, model=models["model"]).transform(texts)
    found = results(post("shorten", {"inputs": texts, "keep": 0.3, "method": "random"}))
    assert [result["text"] for result in found] == expected


def test_a_small_request_overtakes_a_large_one_that_is_under_way(post, server):
    (replica,) = [child for child in server.children() if "lengthwise:generate" in " ".join(child.cmdline())]
    idle = replica.cpu_times().user
    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(post, "generate", SLOW)
        server.wait_until(lambda: replica.cpu_times().user > idle + 0.1, seconds=30)
        results(post("generate", {"inputs": [{"keywords": "a"}], "max_new_tokens": 2}))
        assert not large.done()
    assert len(results(large.result())) == 16


def test_the_manuals_examples_run(server):
    manual = (ROOT / "docs/reference/http.md").read_text().replace("http://127.0.0.1:8000", server.url)
    outputs = {
        kind: subprocess.check_output(
            [sys.executable if kind == "python" else kind, "-c", code],
            env=os.environ | {"LENGTHWISE_API_KEY": KEY},
        )
        for kind, code in re.findall(r"```(\w+)\n(.*?)```", manual, re.DOTALL)
    }
    assert json.loads(outputs["sh"])["results"][0]["tokens_out"] == 6 and outputs["python"].strip()


def test_overload_gives_429_with_retry_after(post):
    with ThreadPoolExecutor(24) as pool:
        answers = list(pool.map(lambda _: post("generate", SLOW | {"max_new_tokens": 4}), range(24)))
    refused = [answer for answer in answers if answer.status_code != 200]
    assert 0 < len(refused) < 24
    assert {(a.status_code, a.headers["Retry-After"], a.json()["error_type"]) for a in refused} == {
        (429, "1", "overloaded")
    }


@pytest.mark.slow
def test_a_killed_replica_comes_back(post, server):
    before = results(post("classify", {"inputs": TEXTS}))
    (replica,) = [child for child in server.children() if "lengthwise:classify" in " ".join(child.cmdline())]
    replica.kill()
    server.wait_until(lambda: not is_healthy(server.url), seconds=30)
    assert results(post("classify", {"inputs": TEXTS})) == before
    server.wait_until(lambda: is_healthy(server.url))


@pytest.mark.slow
def test_behind_a_proxy_that_is_slow_to_start_it_answers_and_stays_on_loopback(models):
    config = yaml.safe_load((ROOT / "serve/cpu.yaml").read_text())
    config["applications"][0]["deployments"].append({"name": "api", "num_replicas": 1})
    Path("serve.yaml").write_text(yaml.safe_dump(config))
    port = free_port()
    options = ["--config", "serve.yaml", "--port", port, "--model", models["model"], "--methods", "head"]
    with job("serve", *options, LENGTHWISE_API_KEY="") as running:

        def proxy():
            for child in running.children():
                with suppress(psutil.Error):
                    if "ProxyActor" in " ".join(child.cmdline()):
                        return child
            return None

        running.wait_until(proxy)
        proxy().suspend()
        time.sleep(20)  # by itself, Serve waits 15 seconds
        proxy().resume()
        running.wait_until(lambda: is_healthy(f"http://127.0.0.1:{port}"), pause=0.5)
        response = requests.post(f"http://127.0.0.1:{port}/v1/shorten", json={"inputs": ["a b c d"] * 256})
        assert [result["text"] for result in results(response)] == ["a b"] * 256
        assert all(address.is_loopback for _, address in listeners(running))


def test_the_local_engine_gives_the_same_answers_and_refusals_from_one_process(post, models):
    options = "--model", models["model"], "--classifier", models["classifier"], "--methods", "attention"
    with served("--engine", "local", *options, key=KEY) as local:
        for route, body, key in [
            ("shorten", {"inputs": TEXTS, "keep": 0.5}, KEY),
            ("classify", {"inputs": ["a"] * 257}, KEY),
            ("classify", {"inputs": TEXTS}, "wrong"),
            ("classify", {"inputs": TEXTS}, KEY),
        ]:
            headers, on_ray = {"Authorization": f"Bearer {key}"}, post(route, body, key)
            found = requests.post(f"{local.url}/v1/{route}", json=body, headers=headers)
            assert found.status_code == on_ray.status_code
            rounded = partial(json.loads, parse_float=lambda number: pytest.approx(float(number), abs=1e-4))
            assert found.json() == rounded(on_ray.text)
        assert [address.is_loopback for _, address in listeners(local)] == [True]
        local.process.send_signal(signal.SIGTERM)
        assert local.finish()[0] == 0


def test_sigterm_finishes_what_is_in_flight_and_the_logs_hold_no_secret(post, server):
    raylet = next(child for child in server.children() if child.name() == "raylet")
    logs = Path(next(word for word in raylet.cmdline() if word.startswith("--log_dir=")).partition("=")[2])
    results(post(f"shorten?text={SECRET}", {"inputs": [SECRET]}))
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(post, "generate", SLOW) for _ in range(4)]
        time.sleep(1)
        assert not all(answer.done() for answer in waiting)
        server.process.send_signal(signal.SIGTERM)
        assert [len(results(answer.result())) for answer in waiting] == [16] * 4
    status, _, errors = server.finish()
    assert (status, server.survivors()) == (0, [])
    written = errors + "".join(file.read_text(errors="replace") for file in logs.rglob("*") if file.is_file())
    assert SECRET not in written and KEY not in written
