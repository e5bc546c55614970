"""A parallel scan finds the same as a single pass, and no row is parsed twice for its label."""

import csv
import gzip
import io
import json
import pickle
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from released.input_files import CASES, PINNED, write_inputs
from support import write_jsonl

from lengthwise import UsageError
from lengthwise.core.reading_settings import ReadSettings
from lengthwise.corpus import clean_csv, json_files, parallel_scan, table_file, text_files
from lengthwise.corpus.delimited import DelimitedFile
from lengthwise.corpus.headers import Layout
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.table_file import RecordFile


class Workers:
    """Simulate workers in this process by copying what is sent, and count the bytes each side parses."""

    def __init__(self, patch, stretch_bytes, run_up_bytes):
        self.side, self.read = "driver", Counter()
        patch.setattr(parallel_scan, "SMALLEST_BYTES", stretch_bytes)
        patch.setattr(parallel_scan, "_RUN_UP_BYTES", run_up_bytes)
        real = RecordFile.batches

        def counted(file, cursor, *limits):
            start = cursor.offset
            yield from real(file, cursor, *limits)
            self.read[self.side] += cursor.offset - start

        patch.setattr(RecordFile, "batches", counted)

    def spread(self, function, calls):
        for call in calls:
            self.side = "workers"
            answer = function(*pickle.loads(pickle.dumps(call)))
            self.side = "driver"
            yield pickle.loads(pickle.dumps(answer))

    def open(self, name, limit=None, **settings):
        return Corpus.open(name, limit, ReadSettings(**settings), workers=lambda size: self.spread)


def described(opening):
    try:
        corpus = opening()
    except UsageError as error:
        return str(error)
    counts = {name: found and list(found.items()) for name, found in corpus.values.by_column.items()}
    return corpus.fingerprint, corpus.schema, corpus.bad_rows, [file.notices for file in corpus.files], counts


def messy_table(draw, delimiter):
    def cell():
        return "".join(
            draw.choices(["word ", "é", '"', ",", "\n", "\r\n", "\t"], [30, 1, 2, 2, 3, 1, 1], k=9)
        )

    writer = csv.writer(
        text := io.StringIO(), delimiter=delimiter, lineterminator=draw.choice(["\n", "\r\n"])
    )
    writer.writerow(["text", "label", ""])
    for _ in range(300):
        writer.writerow([cell(), draw.choice("ab"), "x" * (draw.random() < 0.002)])
        text.write(draw.choices(["", "\n", '"open\n', delimiter.join("abcd") + "\n"], [300, 3, 1, 1])[0])
    return text.getvalue()


def messy_json(draw):
    def line():
        label = draw.choice([1, "1", 1.0, True, None, "b"])
        row = {"text": "word é " * draw.randint(0, 20), "label": label, f"rare {draw.randrange(60)}": [1]}
        return draw.choices([json.dumps(row, ensure_ascii=False), "", "{"], [300, 3, 1])[0] + "\n"

    return '{"text": "first"}\n' + "".join(line() for _ in range(300))


@pytest.mark.parametrize("seed", range(12))
def test_workers_find_the_chunks_types_counts_and_bad_rows_of_one_pass(monkeypatch, seed):
    draw = random.Random(seed)
    workers = Workers(monkeypatch, draw.choice([60, 700, 5000]), draw.choice([1, 30, 1000]))
    monkeypatch.setattr(parallel_scan, "STRETCHES", 64)
    texts = {"a.csv": messy_table(draw, ","), "a.tsv": messy_table(draw, "\t"), "a.jsonl": messy_json(draw)}
    for name, text in texts.items():
        Path(name).write_bytes(text.encode(draw.choice(["utf-8", "cp1252"])))
        settings = {"on_bad_row": "skip"} if seed % 3 else {}
        expected = described(lambda: Corpus.open(name, None, ReadSettings(**settings)))  # noqa: B023
        assert described(lambda: workers.open(name, **settings)) == expected  # noqa: B023
    assert workers.read["workers"]


def test_workers_give_the_fingerprints_of_the_release(monkeypatch, tmp_path):
    write_inputs(tmp_path)
    workers, pinned = Workers(monkeypatch, 20_000, 500), json.loads(PINNED.read_text())
    for case, (name, limit, settings) in CASES.items():
        assert workers.open(name, limit, **settings).fingerprint == pinned[case]["fingerprint"], case
    assert workers.read["workers"]


def test_a_line_past_the_limit_is_named_by_its_number_in_the_file(monkeypatch):
    monkeypatch.setattr(text_files, "LONGEST_RECORD", 4000)
    monkeypatch.setattr(json_files, "MAX_CHARACTERS", 1000)
    write_jsonl("in.jsonl", [{"text": "a" * (5000 if number == 700 else 50)} for number in range(900)])
    with pytest.raises(UsageError, match="line 701: the line is past the limit"):
        Workers(monkeypatch, 2000, 100).open("in.jsonl")


@pytest.mark.parametrize("name", ["in.jsonl", "in.csv", "packed"])
def test_the_driver_parses_only_a_sample_and_the_workers_each_row_once(monkeypatch, name):
    rows = [
        {"text": f"line {number}\nand more, " * 3, "label": "ab"[number % 3 > 0]} for number in range(30_000)
    ]
    lines = Path(write_jsonl("in.jsonl", rows)).read_bytes().splitlines(keepends=True)
    with Path("in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    Path("packed").mkdir()
    for part in range(3):
        Path(f"packed/{part}.jsonl.gz").write_bytes(gzip.compress(b"".join(lines[part::3]), 1))
    size, workers = (
        Path(name.replace("packed", "in.jsonl")).stat().st_size,
        Workers(monkeypatch, 2**18, 2**10),
    )
    assert workers.open(name).value_counts("label") == {"a": 10_000, "b": 20_000}
    assert workers.read["driver"] < 0.02 * size and 0.99 * size <= workers.read["workers"] < 1.02 * size


def test_the_scans_counts_are_those_of_the_column_as_it_is_read():
    labels = [1, "1", 1.0, True, None, "b", "b"]
    write_jsonl(
        "in.jsonl", [{"text": "a"}, *({"text": label, "label": label, "long": "x" * 300} for label in labels)]
    )
    corpus = Corpus.open("in.jsonl")
    assert corpus.value_counts("label") == {1: 3, "1": 1, None: 2, "b": 2}
    for name in ("text", "long"):
        assert corpus.value_counts(name) == Counter(corpus.head(9)[name].to_pylist())


@pytest.mark.parametrize("seed", range(10))
def test_arrow_reads_what_the_csv_module_does(monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr(table_file, "BATCH_BYTES", draw.choice([150, 2000]))
    Path("a.csv").write_bytes(messy_table(draw, draw.choice(",\t;")).encode())
    real, used = clean_csv.parsed, []
    monkeypatch.setattr(clean_csv, "parsed", lambda *given: used.append(1) or real(*given))

    def outcome():
        corpus = Corpus.open("a.csv", None, ReadSettings(on_bad_row="skip"))
        return described(lambda: corpus), corpus.head(corpus.rows).to_pylist()

    by_arrow = outcome()
    monkeypatch.setattr(DelimitedFile, "whole_batch", lambda *given: None)
    assert used and by_arrow == outcome()


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_no_row_of_a_clean_csv_file_passes_through_python(monkeypatch, name):
    rows = [{"text": f'é "{number}",\r\nand more', "label": "ab"[number % 2]} for number in range(50_000)]
    pd.DataFrame(rows).to_csv(name, index=False)
    monkeypatch.setattr(Layout, "fit", None)
    assert Corpus.open(name).head(len(rows)).to_pylist() == rows


def test_labelled_parquet_and_csv_are_read_without_heavy_imports():
    frame = pd.DataFrame({"text": ["a café", "two words"], "label": ["a", "b"]})
    frame.to_parquet("a.parquet")
    frame.to_csv("a.csv", index=False)
    program = """
import sys
from lengthwise.length_bias.commands import Audit
from lengthwise.core.progress import SILENT
from lengthwise.jobs.run import Run
for name in ("a.parquet", "a.csv"):
    assert sum(map(len, Run(Audit.of(data=name), SILENT, False).one_labelled().input.rows().tables())) == 2
print(*sys.modules)
"""
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not {"pandas", "datasets", "chardet", "upath", "torch", "ray"} & set(loaded.split())
