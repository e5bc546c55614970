"""The reader and the writer on real files, without Ray."""

import csv
import datetime
import json
from pathlib import Path
from threading import Barrier

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import read_jsonl, write_jsonl

from lengthwise import LengthwiseError, UsageError
from lengthwise.core import locations
from lengthwise.core.columns import Columns, find_label, find_texts
from lengthwise.core.progress import SILENT, Progress
from lengthwise.corpus import parts
from lengthwise.corpus.parts import Parts
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.writer import Output

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
words = st.text(st.sampled_from("a7 ,;\t\"'\n\r\\é字\u2028\x0c\x85"), max_size=8)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


def chunks(corpus):
    return [chunk for reading in corpus.readings for chunk in reading.chunks()]


def read(path, limit=None):
    return [row for _, table in chunks(Corpus.open(str(path), limit)) for row in table.to_pylist()]


def copy(source, target, job=None, overwrite=True, stop_after=None, progress=SILENT, exact_cells=False):
    """Returns how many chunks were committed before. Chunks are written last first."""
    corpus = Corpus.open(source)
    with Output(target, overwrite, exact_cells).writing(
        job or {}, len(corpus.chunk_rows), corpus.schema, progress
    ) as parts:
        done = parts.committed()
        for count, (number, table) in enumerate(reversed(chunks(corpus))):
            if count == stop_after:
                raise KeyboardInterrupt
            if number not in done:
                parts.write(number, table, {"rows": len(table)})
    return len(done)


@pytest.fixture
def rows():
    rows = [{"id": f"{number:05d}", "text": f'line one\nline "{number}", ' * 9} for number in range(2000)]
    write_jsonl("in.jsonl", rows)
    return rows


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.tsv", "out.jsonl", "out.xlsx", "parts"])
def test_every_format_holds_every_row_in_order(rows, name):
    copy("in.jsonl", name)
    assert read(name) == rows
    assert read(name, limit=777) == rows[:777]
    assert not list(Path().glob(".*"))
    record = json.loads(
        Path("parts/_lengthwise.json" if name == "parts" else f"{name}.lengthwise.json").read_text()
    )
    assert (record["format_version"], record["totals"]) == (1, {"rows": 2000})


def test_one_small_row_group_still_makes_many_numbered_chunks(rows):
    pq.write_table(pa.Table.from_pylist(rows), "in.parquet")
    numbers = [number for number, _ in chunks(Corpus.open("in.parquet"))]
    assert numbers == list(range(len(numbers))) and len(numbers) >= 16


@in_one_folder
@given(cells=st.lists(st.tuples(words, words), max_size=5), ending=st.sampled_from(["csv", "tsv"]))
def test_any_cells_come_back_as_typed(cells, ending):
    cells = [row for row in cells if "".join(row).strip()]  # a blank row is none
    delimiter = "," if ending == "csv" else "\t"
    with Path(f"in.{ending}").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=delimiter).writerows([("id", "text"), *cells])
    copy(f"in.{ending}", f"out.{ending}", exact_cells=True)
    with Path(f"out.{ending}").open(newline="", encoding="utf-8") as file:
        assert list(map(tuple, csv.reader(file, delimiter=delimiter))) == [("id", "text"), *cells]


def test_cells_that_look_like_other_types_stay_text():
    cells = ["00417", "null", "NA", "2024-01-02", "1.50", "TRUE", ""]
    Path("in.csv").write_text("id,text\r" + "".join(f"{cell},x\r" for cell in cells))
    assert [row["id"] for row in read("in.csv")] == cells


def test_quote_marks_in_a_plain_tsv_are_text():
    Path("in.tsv").write_text('label\ttext\nham\t"Hello there\nspam\the said "no"\nham\tbye\n')
    assert [row["text"] for row in read("in.tsv")] == ['"Hello there', 'he said "no"', "bye"]


@in_one_folder
@given(values=st.lists(json_values, min_size=1, max_size=4))
def test_any_json_values_come_back_unchanged(values):
    rows = [{"text": "007", "extra": value} for value in values]
    copy(write_jsonl("in.jsonl", rows), "out.jsonl")
    assert json.dumps(read_jsonl("out.jsonl"), sort_keys=True) == json.dumps(rows, sort_keys=True)


def test_parquet_types_survive_and_have_a_text_form():
    table = pa.table(
        {
            "text": pa.array(["a", None]).dictionary_encode(),
            "when": [datetime.date(2024, 1, 2), None],
            "tags": [["x"], []],
            "share": [float("nan"), 0.5],
        }
    )
    pq.write_table(table, "in.parquet")
    copy("in.parquet", "out.parquet")
    assert pq.read_schema("out.parquet").types == pq.read_schema("in.parquet").types
    copy("in.parquet", "out.jsonl")
    assert read_jsonl("out.jsonl")[0] == {"text": "a", "when": "2024-01-02", "tags": ["x"], "share": None}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"id,text\n1,a\n2,b,c\n", "a.csv, line 3: 3 cells"),
        ("a.csv", b'id,text\n1,"open\n2,b\n', "quote is out of place"),
        ("a.csv", b"text,text\na,b\n", "more than once"),
        ("a.csv", b"", "is empty"),
        ("a.jsonl", b'{"text": "a"}\n{"text": \n', "line 2: not valid JSON"),
        ("a.jsonl", b"[1]\n", "one JSON object"),
        ("a.jsonl", b'{"text": "\\ud83d"}\n', "surrogate"),
        ("a.parquet", b"not parquet", "not a whole Parquet file"),
        ("a.docx", b"", "should end in"),
    ],
)
def test_an_unreadable_file_is_refused_with_its_cause(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(UsageError, match=message):
        Corpus.open(name)


@pytest.mark.parametrize("name", ["out.csv", "parts"])
def test_an_interrupted_output_is_absent_and_then_continues(rows, name):
    with pytest.raises(KeyboardInterrupt):
        copy("in.jsonl", name, stop_after=5)
    assert not Path(name).exists()
    with pytest.raises(UsageError, match="unfinished"):
        Corpus.open(f".{name}.unfinished")
    assert copy("in.jsonl", name) == 5
    assert read(name) == rows


@pytest.mark.parametrize("name", ["out.csv", "parts"])
def test_a_continued_output_opens_each_part_once(rows, name, monkeypatch):
    opened, real = [], locations.open_to_read
    monkeypatch.setattr(parts, "open_to_read", lambda path: opened.append(path.name) or real(path))
    with pytest.raises(KeyboardInterrupt):
        copy("in.jsonl", name, stop_after=5)
    copy("in.jsonl", name)
    assert len(opened) == len(set(opened)) == len(Corpus.open("in.jsonl").chunk_rows)


def test_parts_are_copied_side_by_side(monkeypatch):
    together, real = Barrier(8), locations.copy_file
    monkeypatch.setattr(locations, "copy_file", lambda *paths: (together.wait(10), real(*paths)))
    Path("from").mkdir()
    for number in range(16):
        Path(f"from/{number}").write_text(str(number))
    locations.copy_folder(Path("from"), Path("to"))
    assert [Path(f"to/{number}").read_text() for number in range(16)] == list(map(str, range(16)))


def test_other_settings_are_never_mixed_in(rows):
    with pytest.raises(KeyboardInterrupt):
        copy("in.jsonl", "out.csv", {"keep": 0.5}, stop_after=5)
    with pytest.raises(UsageError, match=r"keep was 0\.5 and is now 0\.1"):
        copy("in.jsonl", "out.csv", {"keep": 0.1}, overwrite=False)
    assert copy("in.jsonl", "out.csv", {"keep": 0.1}) == 0


@pytest.mark.parametrize("name", ["out.csv", "parts"])
def test_an_output_is_replaced_only_when_asked_and_only_by_a_whole_one(rows, name):
    copy(write_jsonl("old.jsonl", rows[:3]), name)
    with pytest.raises(UsageError, match="--overwrite"):
        copy("in.jsonl", name, overwrite=False)
    with pytest.raises(KeyboardInterrupt):
        copy("in.jsonl", name, stop_after=5)
    assert read(name) == rows[:3]
    copy("in.jsonl", name)
    assert read(name) == rows


def test_a_folder_with_other_files_is_never_replaced(rows):
    copy("in.jsonl", "parts")
    Path("parts/notes.txt").write_text("mine")
    with pytest.raises(UsageError, match="did not write"):
        copy("in.jsonl", "parts")


def test_two_runs_cannot_share_an_output(rows):
    with Output("out.csv", False).writing({}, 0, pa.schema({"text": pa.string()})):
        for _ in range(2):
            with pytest.raises(UsageError, match="Another run"):
                copy("in.jsonl", "out.csv")


def cells_of(name):
    with Path(name).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter="\t" if name.endswith("tsv") else ","))


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_formulas_are_guarded_and_numbers_are_not(name):
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", " =1", "\t=1", "\r1", "＝1", "'=1", "''-a"]
    harmless = ["-1", "+1.5", "-1e-05", "-3%", "-", "'tis", "'-1", "a=b"]
    rows = [{"text": text, "=name": -0.5} for text in formulas + harmless]
    copy(write_jsonl("in.jsonl", rows), name)
    header, *written = cells_of(name)
    assert header == ["text", "'=name"] and {number for _, number in written} == {"-0.5"}
    assert [text for text, _ in written] == ["'" + text for text in formulas] + harmless
    assert read(Path(name).rename(f"moved{name[3:]}")) == [row | {"=name": "-0.5"} for row in rows]
    copy("in.jsonl", name, exact_cells=True)
    assert (
        [row[0] for row in cells_of(name)[1:]] == [row["text"] for row in read(name)] == formulas + harmless
    )


@in_one_folder
@given(
    texts=st.lists(st.text(st.sampled_from("'=-+@1a ,\"\t\r\n"), max_size=5), min_size=1, max_size=5),
    names=st.sampled_from([("id", "text"), ("a,\tb", "text"), ("text", 'say "so"\nnow')]),
    name=st.sampled_from(["out.csv", "out.tsv"]),
    exact_cells=st.booleans(),
)
def test_any_output_is_read_back_exactly(texts, names, name, exact_cells):
    rows = [dict(zip(names, ("x", text), strict=True)) for text in texts]
    copy(write_jsonl("in.jsonl", rows), name, exact_cells=exact_cells)
    assert read(name) == rows
    assert exact_cells or not any(
        cell.lstrip().startswith(("=", "@")) for row in cells_of(name) for cell in row
    )


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_an_apostrophe_in_a_file_from_elsewhere_is_text(quoting):
    with Path("in.csv").open("w", newline="") as file:
        csv.writer(file, quoting=quoting).writerows([["id", "text"], ["1", "'=1+1"]])
    assert read("in.csv") == [{"id": "1", "text": "'=1+1"}]


def test_formulas_bring_one_notice_in_csv_and_are_text_in_xlsx():
    class Heard(Progress):
        def notice(self, message):
            notices.append(message)

    texts, notices = ["=1+1", "@SUM(A1)", "-2+3", "-5", "<r>a & b</r>", "http://a.example"], []
    write_jsonl("in.jsonl", [{"text": text} for text in texts])
    for name in ("out.csv", "out.xlsx"):
        copy("in.jsonl", name, progress=Heard())
        assert [row["text"] for row in read(name)] == texts
    assert len(notices) == 1 and "--exact-cells" in notices[0]
    assert [(cell.value, cell.data_type) for cell in openpyxl.load_workbook("out.xlsx").active["A"][1:]] == [
        (text, "s") for text in texts
    ]
    with pytest.raises(UsageError, match="32,767"):
        copy(write_jsonl("long.jsonl", [{"text": "a" * 40_000}]), "long.xlsx")


def test_a_part_from_another_job_is_never_finished_with(rows):
    with (
        pytest.raises(LengthwiseError, match="other settings"),
        Output("out.csv", False).writing({"keep": 0.5}, 1, pa.schema({"text": pa.string()})) as parts,
    ):
        Parts(parts.folder, b"another").write(0, pa.table({"text": ["a"]}), {})
    assert not Path("out.csv").exists()


def test_an_input_that_changes_is_noticed(rows):
    corpus = Corpus.open("in.jsonl")
    write_jsonl("in.jsonl", rows[::-1])
    assert Corpus.open("in.jsonl").fingerprint != corpus.fingerprint
    with pytest.raises(UsageError, match="changed while"):
        corpus.check_unchanged()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["id", "text", "label"], Columns("text", None, "label")),
        (["Review", "Sentiment"], Columns("Review", None, "Sentiment")),
        (["utterance", "label"], Columns("utterance", None, "label")),
        (["claim", "evidence", "label"], Columns("claim", "evidence", "label")),
        (["text", "body", "category", "label"], Columns("text", None, "label")),
    ],
)
def test_obvious_columns_are_found(names, expected):
    assert find_label(names, find_texts(names, names, None, None), None) == expected


def test_unclear_columns_are_listed():
    with pytest.raises(UsageError, match=r"--text-column\. Columns: 'a', 'b'"):
        find_texts(["a", "b"], ["a", "b"], None, None)
    with pytest.raises(UsageError, match=r"no column 'txt'.*'text', 'n'"):
        find_texts(["text", "n"], ["text"], "txt", None)
    with pytest.raises(UsageError, match="Which column"):
        find_texts(["id", "label"], ["id", "label"], None, None)
    with pytest.raises(UsageError, match="does not hold text"):
        find_texts(["text", "n"], ["text"], "n", None)
