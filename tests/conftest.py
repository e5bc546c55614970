import os

# Before anything imports Ray: a Dataset made too early must fail, not start a Ray without our guards.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
os.environ.pop("RAY_ADDRESS", None)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import functools

import pytest
from hypothesis import settings
from support import (
    QUICK_TRAINING,
    TOKENIZERS,
    cli_json,
    real_reviews,
    save_random_generator,
    save_random_model,
    topic_rows,
    write_jsonl,
)

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` runs two processes. One gets all that share a Ray, and each other file goes whole."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("ray" if "cluster" in item.fixturenames else item.path.stem))


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A folder with random weights and a family's real tokenizer."""

    @functools.cache
    def build(family="bert", head="AutoModel"):
        return save_random_model(TOKENIZERS[family], tmp_path_factory.mktemp(family), head)

    return build


@pytest.fixture(scope="session")
def random_generator(tmp_path_factory, tiny_model):
    """A generator's folder with random weights, whose texts end at various lengths."""
    return save_random_generator(tmp_path_factory.mktemp("generator"), tiny_model())


@pytest.fixture(scope="session")
def reviews():
    return real_reviews(300)


@pytest.fixture(scope="session")
def cluster():
    """One embedded Ray for all the tests that need one."""
    from lengthwise.engines.ray.start import connect, disconnect

    connect(cpus=2)
    yield
    disconnect()


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def topic_model(tmp_path_factory):
    """It is trained on shortened rows that are sorted by label. Gives the command's result."""
    folder = tmp_path_factory.mktemp("topics")
    training = write_jsonl(folder / "train.jsonl", sorted(topic_rows(450), key=lambda row: row["label"]))
    test = write_jsonl(folder / "test.jsonl", topic_rows(101, seed=1))
    shortening = ["--shorten", "guided", "--keep", 0.25, "--scorer-model", QUICK_TRAINING[1]]
    return cli_json(
        "train",
        training,
        "--test",
        test,
        "-o",
        folder / "model",
        *QUICK_TRAINING,
        *shortening,
    )
