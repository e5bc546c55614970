import pytest
from released.stored import copy_samples


@pytest.fixture
def answers(tmp_path):
    """The release's answers. Its samples are in the working directory."""
    return copy_samples(tmp_path)
