import pytest
from common_checks.made_up import save_networks


@pytest.fixture(scope="session")
def networks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    save_networks(folder)
    return folder


@pytest.fixture(autouse=True)
def _without_pictures(monkeypatch):
    """A tiny network's loss curve takes half as long to draw as the network takes to train."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
