"""An interrupted run continues only if its input still has the same fingerprint and the same chunks."""

import json

import pytest
from released.input_files import CASES, PINNED, as_read, write_inputs


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_inputs(folder)
    return folder


@pytest.mark.parametrize("case", CASES)
def test_an_input_is_read_as_the_release_read_it(inputs, case):
    assert as_read(inputs, case) == json.loads(PINNED.read_text())[case]
