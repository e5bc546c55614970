import os

# Before anything imports Ray: a Dataset made too early must fail, not start a Ray without our guards.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
os.environ.pop("RAY_ADDRESS", None)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import functools

import pytest
from hypothesis import settings
from support import TOKENIZERS, real_reviews, save_random_generator, save_random_model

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
