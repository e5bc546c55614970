import pytest
from released.stored import copy_samples


@pytest.fixture
def answers(tmp_path, monkeypatch):
    """The release's answers. Its samples are in the working directory."""
    monkeypatch.setattr("torch.cpu.get_capabilities", dict)  # the release trained in float32 on every CPU
    return copy_samples(tmp_path)
