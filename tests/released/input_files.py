"""Inputs of every format, byte for byte the same on every machine.

With the release on PYTHONPATH, running this file writes down the fingerprints and chunks that it gave.
"""

import bz2
import csv
import gzip
import hashlib
import io
import json
import os
import shutil
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
PACKED = HERE / "inputs"  # kept as files, because their bytes depend on a library's version
PINNED = HERE / "fingerprints.json"
MODIFIED_NS = 1_700_000_000 * 10**9

PHRASES = [
    "the café was très agréable",
    'she said "never again", and left',
    "a naïve plot; a déjà vu",
    "two hours\nthat I won’t get back",
    "the crème brûlée cost €9",
    "we would come again",
    "nobody in the room laughed",
]
ROWS = [
    {
        "id": number,
        "text": " and ".join(PHRASES[(number + step * step) % 7] for step in range(2 + number % 5)),
        "label": ("good", "bad", "mixed")[number % 3],
    }
    for number in range(600)
]
FLAT = [row | {"text": row["text"].replace("\n", " ")} for row in ROWS]


def delimited(rows, header=True, **dialect):
    text = io.StringIO(newline="")
    writer = csv.DictWriter(text, list(rows[0]), **{"lineterminator": "\n"} | dialect)
    writer.writerows([dict(zip(rows[0], rows[0], strict=True))] * header + rows)
    return text.getvalue()


def json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def contents():
    table, ascii_rows = delimited(ROWS), [row | {"text": PHRASES[5] * 4} for row in ROWS * 2]
    return {
        "plain.csv": table,
        "ascii.csv": delimited(ascii_rows),
        "marked.csv": delimited(ROWS, lineterminator="\r\n").encode("utf-8-sig"),
        "semicolons.csv": delimited(ROWS, delimiter=";"),
        "hinted.csv": "sep=;\n" + delimited(ROWS, delimiter=";"),
        "quoted.csv": delimited(ROWS, quoting=csv.QUOTE_ALL),
        "headless.csv": delimited(ROWS, header=False),
        "titled.csv": "Reviews of March\n\n" + table,
        "broken.csv": table + "600,a row,with,too,many,cells\n" + delimited(ROWS, header=False),
        "western.csv": table.encode("cp1252"),
        "western-late.csv": (delimited(ascii_rows) + delimited(ROWS, header=False)).encode("cp1252"),
        "wide.csv": b"\xff\xfe" + table.encode("utf-16-le"),
        "wide.txt": b"\xff\xfe" + delimited(ROWS, delimiter="\t", lineterminator="\r\n").encode("utf-16-le"),
        "quoted.tsv": delimited(ROWS, delimiter="\t"),
        "bare.tsv": "text\tlabel\n" + "".join(f"{row['text']}\t{row['label']}\n" for row in FLAT),
        "plain.jsonl": json_lines(ROWS),
        "array.json": json.dumps(ROWS, indent=2, ensure_ascii=False),
        "wrapped.json": json.dumps({"data": ROWS}),
        "fasttext.txt": "".join(f"__label__{row['label']} {row['text']}\n" for row in FLAT),
        "lines.txt": "".join(f"{PHRASES[5] * (2 + row['id'] % 7)}\n" for row in ROWS),
        "shards/a.jsonl": json_lines(ROWS[:400]),
        "shards/b.jsonl": json_lines(ROWS[400:]),
        **{f"classes/{row['label']}/{row['id']}.txt": row["text"] * 12 + "\n" for row in ROWS[:45]},
    }


# By the case's name: the input, its row limit and how it is read.
CASES = {
    **{name: (name, None, {}) for name in contents() if "/" not in name and name != "broken.csv"},
    **{name: (name, None, {}) for name in ("packed.csv.gz", "packed.jsonl.gz", "packed.csv.bz2")},
    **{name: (name, None, {}) for name in ("groups.parquet", "book.xlsx", "shards", "classes")},
    "a pattern": ("shards/*.jsonl", None, {}),
    "a limit": ("plain.csv", 100, {}),
    "a limit in Parquet": ("groups.parquet", 100, {}),
    "skipped rows": ("broken.csv", None, {"on_bad_row": "skip"}),
    "a given encoding": ("western.csv", None, {"encoding": "windows-1252"}),
    "a given dialect": ("semicolons.csv", None, {"delimiter": ";", "quote": '"', "header": True}),
}


def write_inputs(folder):
    shutil.copytree(PACKED, folder, dirs_exist_ok=True)
    for name, content in contents().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    for path in folder.rglob("*"):
        os.utime(path, ns=(MODIFIED_NS, MODIFIED_NS))


def as_read(folder, case):
    from lengthwise.core.reading_settings import ReadSettings
    from lengthwise.corpus.reader import Corpus

    name, limit, settings = CASES[case]
    corpus = Corpus.open(str(folder / name), limit, ReadSettings(**settings))
    rows = json.dumps(corpus.head(corpus.rows).to_pylist())
    return {
        "fingerprint": corpus.fingerprint,
        "chunk_rows": corpus.chunk_rows,
        "rows_digest": hashlib.sha256(rows.encode()).hexdigest()[:16],
    }


def write_packed():
    import openpyxl
    import pyarrow as pa
    import pyarrow.parquet as pq

    (PACKED / "packed.csv.gz").write_bytes(gzip.compress(delimited(ROWS).encode(), mtime=0))
    (PACKED / "packed.jsonl.gz").write_bytes(gzip.compress(json_lines(ROWS).encode(), mtime=0))
    (PACKED / "packed.csv.bz2").write_bytes(bz2.compress(delimited(ROWS).encode()))
    pq.write_table(pa.Table.from_pylist(ROWS), PACKED / "groups.parquet", 250, use_dictionary=False)
    book = openpyxl.Workbook()
    for row in [ROWS[0], *(row.values() for row in ROWS)]:
        book.active.append(list(row))
    book.save(PACKED / "book.xlsx")


if __name__ == "__main__":
    write_packed()
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(Path(scratch))
        lines = [f"  {json.dumps(case)}: {json.dumps(as_read(Path(scratch), case))}" for case in CASES]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
