"""The server's parts that need no server."""

import json

import jsonschema
import pytest
from pydantic import ValidationError
from servers import free_port
from starlette.datastructures import Headers
from support import refusal

from lengthwise import UsageError
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.engines.ray.pools import Cluster
from lengthwise.methods.generating.description import GeneratorSpec
from lengthwise.serve.gate import Access
from lengthwise.serve.launch import Layout
from lengthwise.serve.models import Classifying, Generating
from lengthwise.serve.replica import answers
from lengthwise.serve.schemas import ClassifyBody, GenerateBody, Prediction, Prompt, ShortenBody


def test_one_bad_request_does_not_fail_its_batch(random_generator):
    description = GeneratorSpec.load(random_generator)
    model = Generating(description, description.recipe(), False, "cpu")
    bodies = [
        GenerateBody(inputs=[{"keywords": "a b", "label": label}], max_new_tokens=5, seed=seed)
        for seed, label in enumerate(["sport", "music", "cooking"])
    ]
    together = answers(model, bodies)
    assert [status for status, _ in together] == [200, 422, 200]
    assert together[::2] == answers(model, bodies[::2]) == [answers(model, [body])[0] for body in bodies[::2]]
    assert len(json.loads(together[0][1])["results"]) == 1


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
        ClassifierSpec.load(tiny_model("bert", "AutoModelForSequenceClassification")), False, "cpu"
    )
    singles = model.run([ClassifyBody(inputs=["", " \n", "fine"], explain=True)])
    pairs = model.run([ClassifyBody(inputs=["", " ", ""], pairs=["", "\t", "fine"])])
    for results in (singles, pairs):
        assert [result["label"] is None for result in results] == [True, True, False]
        assert [len(Prediction(**result).scores) for result in results] == [0, 0, 2]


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
