"""Compressed inputs, zip archives, and Parquet files whose strings are damaged."""

import lzma
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli_json, refusal, topic_rows

from lengthwise.corpus.compression import zstd

ROWS = pd.DataFrame(topic_rows(300))
CSV, JSONL = ROWS.to_csv(index=False).encode(), ROWS.to_json(orient="records", lines=True).encode()


def zipped(path, members):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def long_window(path):
    """As `zstd --long=31` writes a stream, in two frames."""
    for half in (JSONL[:1000], JSONL[1000:]):
        with zstd.open(path, "ab", options={zstd.CompressionParameter.window_log: 31}) as file:
            file.write(half)


PACKERS = {
    "a.csv.xz": lambda path: Path(path).write_bytes(lzma.compress(CSV)),
    "a.csv.zip": lambda path: zipped(path, {"a.csv": CSV}),
    "export.zip": lambda path: zipped(
        path, {"x/": "", "x/all.jsonl": JSONL, "x/README.md": "About", "__MACOSX/x/._all.jsonl": "\0"}
    ),
    "a.jsonl.zst": long_window,
}


@pytest.mark.parametrize("path", PACKERS)
def test_a_packed_table_gives_its_rows_and_half_of_one_is_refused(path):
    PACKERS[path](path)
    assert cli_json("inspect", path, "--show", 300)["first_rows"] == ROWS.to_dict("records")
    whole = Path(path).read_bytes()
    Path(path).write_bytes(whole[: len(whole) // 2])
    assert "is damaged" in " ".join(refusal("inspect", path).split())


def test_an_archive_of_several_tables_names_them():
    zipped("a.zip", {"train.csv": CSV, "test.csv": CSV})
    assert "'train.csv', 'test.csv'" in " ".join(refusal("inspect", "a.zip").split())


def test_an_archive_beside_its_unpacked_file_is_not_read_twice():
    Path("data").mkdir()
    Path("data/a.csv").write_bytes(CSV)
    zipped("data/a.csv.zip", {"a.csv": CSV})
    assert cli_json("inspect", "data")["rows"] == 300


@pytest.mark.parametrize("column", ["text", "label"])
def test_invalid_utf8_in_parquet_names_its_file_and_row(column):
    cells = {name: [cell.encode() for cell in ROWS[name]] for name in ROWS}
    cells[column][249] = b"caf\xe9"
    table = pa.table({name: pa.array(values).view(pa.string()) for name, values in cells.items()})
    pq.write_table(table, "a.parquet", row_group_size=100, write_statistics=False)
    message = " ".join(refusal("train", "a.parquet", "-o", "m", "--linear").split())
    assert f"a.parquet, row 250: column {column!r} is not valid UTF-8" in message
    assert cli_json("inspect", "a.parquet", "--on-bad-row", "skip")["rows"] == 299
