"""Blocks of JSON Lines give what their lines give one by one, and a scan's sample is a fair one."""

import gzip
import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lengthwise.core.reading_settings import ReadSettings
from lengthwise.corpus import reader
from lengthwise.corpus.arrow_types import json_lines
from lengthwise.corpus.json_files import JsonLinesFile
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.sampling import sample_column

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
).map(json.dumps)
ODD = ["-0", "-0.0", "1e999", "1E2", "0.1e-400", '"\\ud800"', '"a\tb"', "01", '{"a": 1, "a": 2}', "1}{"]
DEEP = ["[" * levels + "]" * levels for levels in (32, 33)]


def read(path):
    corpus = Corpus.open(path, settings=ReadSettings(on_bad_row="skip"))
    return corpus.schema, corpus.fingerprint, corpus.bad_rows, list(json_lines(corpus.head(100)))


@given(
    st.lists(VALUES | st.sampled_from(ODD + DEEP), min_size=1, max_size=4), st.sampled_from(["\n", "\r\n"])
)
def test_the_fast_path_changes_nothing(values, ending):
    lines = [
        f'{{"text": "é {number}", "value": {value}}}{ending}'
        for number, value in enumerate(["null", *values])
    ]
    Path("in.jsonl").write_bytes("".join(lines).encode())
    with patch.object(JsonLinesFile, "whole_batch", lambda *_: None):
        expected = read("in.jsonl")
    assert read("in.jsonl") == expected


@pytest.mark.parametrize("ending", ["jsonl", "csv"])
def test_compressed_files_are_sampled_evenly_without_another_pass(monkeypatch, ending):
    monkeypatch.setattr(reader, "_SAMPLED_BYTES", 0)
    header, line = ("text,id\n", "row {0},{0}\n") if ending == "csv" else ("", '{{"text": "row {0}"}}\n')
    Path("in").mkdir()
    for name, rows in {"a": range(90_000), "b": range(90_000, 100_000)}.items():
        Path(f"in/{name}.{ending}.gz").write_bytes(
            gzip.compress((header + "".join(map(line.format, rows))).encode(), 1)
        )
    corpus = Corpus.open("in")
    for path in corpus.paths[1:]:
        path.unlink()
    numbers = [int(text.split()[1]) for text in sample_column(corpus, "text", 500)]
    assert len(set(numbers)) == 500 and numbers == sorted(numbers)
    assert np.abs(np.array(numbers) / 100_000 - np.linspace(0, 1, 500)).max() < 0.08
