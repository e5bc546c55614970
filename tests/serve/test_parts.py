"""The server's parts that need no server."""

import asyncio
import datetime
import http.client
import json
import time

import jsonschema
import numpy as np
import pytest
import requests
from pydantic import ValidationError
from servers import LocalServer, free_port
from starlette.datastructures import Headers
from support import refusal, topic_rows

from lengthwise import Classifier, UsageError
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.engines.ray.pools import Cluster
from lengthwise.generation.spec import GeneratorSpec
from lengthwise.serve.answering import answers
from lengthwise.serve.gate import Access
from lengthwise.serve.launch import Layout
from lengthwise.serve.models import Classifying, Generating
from lengthwise.serve.schemas import ClassifyBody, GenerateBody, Prediction, Prompt, ShortenBody


def test_one_bad_request_does_not_fail_its_batch(random_generator):
    spec = GeneratorSpec.load(random_generator)
    model = Generating(spec, spec.shortener(), False, "cpu")
    bodies = [
        GenerateBody(inputs=[{"keywords": "a b", "label": label}], max_new_tokens=5, seed=seed)
        for seed, label in enumerate(["sport", "music", "cooking"])
    ]
    together = answers(model, bodies)
    assert together[1].status == 422
    assert together[::2] == answers(model, bodies[::2]) == [answers(model, [body])[0] for body in bodies[::2]]
    assert [json.loads(result)["keywords"] for result in together[0]] == [["a", "b"]]


@pytest.mark.parametrize(
    ("client", "headers", "allowed"),
    [
        ("127.0.0.1", {"host": "localhost:8000"}, True),
        ("::1", {"host": "[::1]:8000", "origin": "http://[::1]:8000"}, True),
        ("192.0.2.7", {"host": "127.0.0.1:8000"}, False),
        ("127.0.0.1", {"host": "site.example:8000"}, False),
        ("127.0.0.1", {"host": "127.0.0.1:8000", "origin": "https://site.example"}, False),
    ],
)
def test_without_a_key_only_loopback_is_answered(client, headers, allowed):
    scope = {"client": (client, 1)}
    assert (Access.of(" ", False).refusal(scope, Headers(headers)) is None) == allowed
    assert Access.of(None, True).refusal(scope, Headers(headers)) is None


@pytest.mark.parametrize("body", [{}, {"keywords": "a", "text": "b"}, {"keywords": None, "text": None}])
def test_the_published_schema_refuses_the_prompts_that_the_server_does(body):
    schema = jsonschema.Draft202012Validator(Prompt.model_json_schema())
    assert not schema.is_valid(body) and schema.is_valid({"keywords": None, "text": "b"})
    with pytest.raises(ValidationError):
        Prompt(**body)


@pytest.mark.parametrize("body", [ShortenBody, ClassifyBody, GenerateBody, Prompt])
def test_every_field_of_a_request_is_described(body):
    assert [
        name for name, field in body.model_json_schema()["properties"].items() if not field.get("description")
    ] == []


def test_a_row_without_any_text_gets_no_verdict(tiny_model):
    model = Classifying(
        ClassifierSpec.load(tiny_model("bert", "AutoModelForSequenceClassification")), False, None, "cpu"
    )
    singles = model.run([ClassifyBody(inputs=["", " \n", "fine"], explain=True)])
    pairs = model.run([ClassifyBody(inputs=["", " ", ""], pairs=["", "\t", "fine"])])
    for results in (singles, pairs):
        assert [result["label"] is None for result in results] == [True, True, False]
        assert [len(Prediction(**result).scores) for result in results] == [0, 0, 2]


@pytest.mark.parametrize(
    ("values", "as_json"),
    [
        ([7, 10, 2], [7, 10, 2]),
        ([True, False, False], [True, False, False]),
        ([datetime.date(2020, 1, day) for day in (1, 2, 3)], ["2020-01-01", "2020-01-02", "2020-01-03"]),
    ],
)
@pytest.mark.filterwarnings("ignore:The training rows have a length bias")
def test_a_linear_model_needs_no_replica_and_answers_as_in_python(tiny_model, values, as_json):
    texts = [row["text"] for row in topic_rows(255)]
    classifier = Classifier(linear=True).fit(texts, values * 85)
    classifier.save("model")
    with LocalServer(classifier="model", model=tiny_model(), methods=["head"]) as server:
        for count in (1, 255):
            body = {"inputs": texts[:count], "top": 2, "explain": True}
            found = requests.post(f"{server.url}/v1/classify", json=body).json()["results"]
            assert repr([Prediction(**result).label for result in found]) == repr((as_json * 85)[:count])
            expected = -np.sort(-classifier.predict_proba(texts[:count]))[:, :2]
            assert np.allclose([result["top_scores"] for result in found], expected, atol=1e-5)
            assert all(result["top_labels"][0] == result["label"] for result in found)
        assert server.dispatchers["classify"].service.load is None and not server.sent


def test_a_request_ends_with_its_client(tiny_model):
    class Stuck(LocalServer):
        async def send(self, name, body, large):
            self.sent += body.inputs
            await asyncio.sleep(30)

    def wait_until(condition):
        deadline = time.monotonic() + 10
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    with Stuck(model=tiny_model(), methods=["head"]) as server:
        client = http.client.HTTPConnection("127.0.0.1", server.port)
        body = json.dumps({"inputs": ["a" * 50_000] * 3})
        client.request("POST", "/v1/shorten", body, {"Content-Type": "application/json"})
        wait_until(lambda: server.sent)
        client.close()
        wait_until(lambda: server.dispatchers["shorten"].large_requests == 0)
        assert len(server.sent) == 1


def test_the_published_schema_takes_one_budget():
    schema = jsonschema.Draft202012Validator(ShortenBody.model_json_schema())
    assert [schema.is_valid({"inputs": [], "keep": 0.5, "max_tokens": most}) for most in (None, 3)] == [
        True,
        False,
    ]


def test_an_integer_may_be_written_with_a_point():
    assert (
        ShortenBody(inputs=[], max_tokens=40.0).max_tokens == 40
        and ShortenBody(inputs=[], keep=1.0).keep == 1
    )
    for wrong in (40.5, "40", True):
        with pytest.raises(ValidationError):
            ShortenBody(inputs=[], max_tokens=wrong)


def test_wrong_starts_are_refused_at_once(monkeypatch):
    monkeypatch.delenv("LENGTHWISE_API_KEY", raising=False)
    assert "LENGTHWISE_API_KEY" in refusal("serve", "--host", "0.0.0.0")
    assert "1:4" in refusal("serve", "--replicas", "4:1")
    assert "can't be loaded" in refusal("serve", "--port", free_port(), "--model", "./missing")
    layout = Layout()
    layout.scale(["2:4"], gpus=0.5)
    layout.check_fits(["shorten"], Cluster(2, 1, 1, 0))
    with pytest.raises(UsageError, match="need 2 GPUs; the cluster can have 1"):
        layout.check_fits(["shorten", "generate"], Cluster(2, 1, 1, 0))
