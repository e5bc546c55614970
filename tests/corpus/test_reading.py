"""Files as people save them give what a clean one gives, or a message with the option that settles it."""

import bz2
import csv
import datetime
import gzip
import io
import json
import re
from pathlib import Path

import datasets
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import cli, cli_json, read_jsonl, refusal, write_jsonl

from lengthwise import UsageError
from lengthwise.core.columns import MAX_COLUMNS
from lengthwise.core.labels import label_map_hint
from lengthwise.core.reading_settings import MAX_CHARACTERS, ReadSettings
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.spreadsheet import write_workbook
from lengthwise.corpus.text_files import LONGEST_RECORD, TextSource

TEXTS = [
    'She said "yes", then left; fine.',
    "Café crème, s’il vous plaît",
    "two\nlines | and\ta tab",
    "00417",
    "null",
    "It's a long way to the top, they say.",
]
ROWS = [{"text": f"{text}{' again' * (n // 6)}", "label": "ab"[n % 2]} for n, text in enumerate(TEXTS * 5)]
CELLS = [list(row.values()) for row in ROWS]


def read(path, **options):
    corpus = Corpus.open(str(path), None, ReadSettings.of(**options))
    return [row for reading in corpus.readings for table in reading.tables() for row in table.to_pylist()]


def delimited(rows=(("text", "label"), *CELLS), **dialect):
    csv.writer(out := io.StringIO(), **dialect).writerows(rows)
    return out.getvalue()


def saved(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def workbook(name, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)
    return name


CLEAN, LINES = delimited(), "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
ALIKE = {
    "semicolons.csv": delimited(delimiter=";"),
    "pipes.csv": delimited(delimiter="|"),
    "tabs.csv": delimited(delimiter="\t"),
    "commas.tsv": CLEAN,
    "all-quoted.tsv": delimited(delimiter="\t", quoting=csv.QUOTE_ALL),
    "single-quotes.csv": delimited(quotechar="'", quoting=csv.QUOTE_ALL),
    "backslashes.csv": delimited(doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL),
    "old-mac.csv": delimited(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "hint.csv": "sep=;\r\n" + delimited(delimiter=";"),
    "title.csv": "Reviews of March\r\n\r\n" + CLEAN,
    "padded-title.csv": "Reviews of March,\r\nExported on:,2024-03-31\r\n,\r\n" + CLEAN,
    "blank-rows.csv": CLEAN.replace(",b\r\n", ",b\r\n\r\n,\r\n"),
    "trailing-commas.csv": CLEAN.replace("\r\n", ",,\r\n"),
    "spaced-header.csv": CLEAN.replace("text,label", " text , label "),
    "joined.csv": CLEAN.replace(",b\r\n", ",b\r\n\ufefftext,label\r\n", 1),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.encode("cp1252"),
    "mac.csv": CLEAN.encode("mac-roman"),
    "unicode-text.txt": delimited(delimiter="\t").encode("utf-16"),
    "no-bom.csv": CLEAN.encode("utf-16-le"),
    "a.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.csv": gzip.compress(CLEAN.encode()),
    "unpacked.csv.gz": CLEAN,
    "a.jsonl.bz2": bz2.compress(LINES.encode()),
    "a.jsonl.zst": pa.compress(LINES.encode(), "zstd", asbytes=True),
    "powershell.jsonl": LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "lines.json": LINES,
    "array.json": json.dumps(ROWS),
    "pretty.jsonl": json.dumps(ROWS, indent=2, ensure_ascii=False).encode("utf-8-sig"),
    "objects.json": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "wrapped.json": json.dumps({"version": 2, "data": ROWS}),
    "wrapped-otherwise.json": json.dumps({"posts": ROWS}),
    "by-column.json": json.dumps({name: [row[name] for row in ROWS] for name in ROWS[0]}),
    "lists.json": json.dumps([["text", "label"], *CELLS]),
    "twice-translated.csv": CLEAN.replace("\r\n", "\r\r\n"),
}


@pytest.mark.parametrize("name", ALIKE)
def test_an_ordinary_file_reads_as_a_clean_one(name):
    assert read(saved(name, ALIKE[name])) == ROWS


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Это очень хорошая книга, и я советую её всем своим друзьям", "cp1251"),
        ("この本はとても面白いので、友達みんなに勧めたいと思います", "cp932"),
        ("这本书非常好看，我想把它推荐给我所有的朋友们", "gb18030"),
        ("Zażółć gęślą jaźń, powiedziała mała dziewczynka", "cp1250"),
        ("Příliš drahé, a zboží navíc přišlo poškozené", "cp1250"),
        ("Çanta çok şık görünüyor ama sapı ilk gün yırtıldığı için üzgünüm", "cp1254"),
        ("Perché è così caro?", "cp1252"),
        ("A naïve résumé, for 5€", "cp1252"),
    ],
)
def test_other_encodings_are_found(text, encoding):
    content = delimited([["text", "label"], *[[text, "a"]] * 20]).encode(encoding)
    assert {row["text"] for row in read(saved("a.csv", content))} == {text}


@pytest.mark.parametrize("name", ["big.csv", "big.csv.gz", "big.json"])
def test_a_file_of_many_megabytes_with_line_breaks_and_a_late_accent(name):
    rows = [{"text": f'row {n}\n"two", ' * 40, "label": "a"} for n in range(8000)] + [
        {"text": "é", "label": "b"}
    ]
    content = delimited([["text", "label"], *(row.values() for row in rows)])
    content = (json.dumps(rows, ensure_ascii=False) if name.endswith("json") else content).encode("cp1252")
    assert read(saved(name, gzip.compress(content, 1) if name.endswith("gz") else content)) == rows


def test_a_packed_file_whose_first_bytes_could_pass_for_utf16():
    parts = b'{"text":{"0":"', b"a" * 10**7
    saved("a.json.gz", b"".join(gzip.compress(part, 6, mtime=0x6B2F8ECD) for part in parts))
    assert TextSource(Path("a.json.gz"), None).start().startswith('{"text"')


def test_one_damaged_line_among_the_first_does_not_change_the_encoding():
    saved("a.csv", CLEAN.encode().replace("Café".encode(), b"Caf\xe9", 1))
    assert "line 3: this is not utf-8" in refusal("inspect", "a.csv")


def test_without_a_header_columns_are_told_by_content_or_by_number():
    found = cli_json("inspect", saved("a.csv", delimited([row[::-1] for row in CELLS])))
    assert (found["header"], found["rows"], found["labels"]) == (False, 30, {"a": 15, "b": 15})
    assert cli_json("inspect", "a.csv", "--text-column", 1, "--label-column", 2)["text_column"] == "column_1"


def test_a_class_called_like_a_column_is_no_header():
    rows = [["comment", "what a day it was"], ["question", "is it far from here"]] * 3
    assert (
        len(read(saved("a.csv", delimited([[*row[:1], f"{row[1]} {n}"] for n, row in enumerate(rows)])))) == 6
    )


def test_quote_marks_that_pair_up_across_rows_of_a_tsv_swallow_none():
    texts = ['"Hello there', "second one", 'the end"', '"quoted"', 'he is 6" tall']
    for some in (texts[:3], texts[3:]):
        content = "label\ttext\n" + "".join(f"ham\t{text}\n" for text in some)
        assert [row["text"] for row in read(saved("a.tsv", content))] == some


def test_a_space_after_each_comma_is_no_text_though_quoted_cells_have_none():
    content = 'id, text, label\n1,"yes, and no", a\n2,"no, and yes", b\n3, plain words, a\n'
    assert read(saved("a.csv", content))[2] == {"id": "3", "text": "plain words", "label": "a"}


def test_one_column_keeps_its_commas():
    assert read(saved("a.csv", 'text\nyes, and no\n"a ""b"""\n')) == [
        {"text": "yes, and no"},
        {"text": 'a "b"'},
    ]


def test_fasttext_and_plain_lines():
    assert read(saved("a.txt", "__label__1 bad, sad\r\ngood\tone __label__2\n")) == [
        {"text": "bad, sad", "label": "1"},
        {"text": "good\tone", "label": "2"},
    ]
    assert read(saved("b.txt", 'one, two\n\n"three\u2028four, five\n')) == [
        {"text": "one, two"},
        {"text": '"three\u2028four, five'},
    ]


def test_a_workbook_reads_as_it_is_shown():
    assert (
        read(workbook("a.xlsx", Notes=[["Made in March"]], Data=[["Title"], [], ["text", "label"], *CELLS]))
        == ROWS
    )
    cells = ["00417", 1, 2.5, True, datetime.date(2024, 1, 2), "NA"]
    found = read(workbook("b.xlsx", Data=[["text", "label"], *([cell, "a"] for cell in cells)]))
    assert [row["text"] for row in found] == ["00417", "1", "2.5", "TRUE", "2024-01-02", "NA"]


def test_imdbs_own_layout():
    for name in ("train/pos/0_9", "train/neg/1_2", "train/unsup/0_0", "test/neg/0_1", "train/urls_pos"):
        saved(f"imdb/{name}.txt", f"about {name}\n")
    saved("imdb/README", "words")
    assert [(row["text"], row["label"]) for row in read("imdb", split="train")] == [
        ("about train/neg/1_2", "neg"),
        ("about train/pos/0_9", "pos"),
    ]
    assert "--split: 'test', 'train'" in refusal("inspect", "imdb")


def test_a_pattern_reads_its_files_in_order():
    saved("data/b/part.csv.gz", gzip.compress(delimited([["text", "label"], *CELLS[10:]]).encode()))
    saved("data/a/part.csv", delimited([["label", "text"], *(row[::-1] for row in CELLS[:10])]))
    assert read("data/**/part.*") == ROWS


def test_hugging_face_datasets_keep_their_class_names(monkeypatch, tmp_path):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    rows = datasets.Dataset.from_list(ROWS).class_encode_column("label")
    datasets.DatasetDict(train=rows.select(range(3)), test=rows).save_to_disk("saved")
    rows.to_parquet("repository/test.parquet")
    assert read("saved", split="test") == read("saved/test") == ROWS
    assert read("hf:repository") == read("repository/test.parquet") == ROWS
    assert "--split" in refusal("inspect", "saved")


def test_text_columns_are_joined():
    write_jsonl("a.jsonl", [{"Title": "Good", "content": "I like it."}, {"Title": None, "content": "Bad."}])
    found = cli_json("inspect", "a.jsonl", "--text-column", "title", "--text-column", "content")
    assert [row[found["text_column"]] for row in found["first_rows"]] == ["Good\nI like it.", "Bad."]


def test_labels_that_differ_only_in_form_are_one():
    labels = ["Spam", "spam", " spam ", "spam", "1", "1.0", "10", "", "é", "e\u0301"]
    result = cli(
        "inspect", saved("a.csv", delimited([["text", "label"], *(["hi", x] for x in labels)])), "--json"
    )
    found = json.loads(result.stdout)
    assert (found["labels"], found["unlabelled_rows"]) == ({"1": 2, "10": 1, "spam": 4, "é": 2}, 1)
    assert result.stderr.count("are read as one") == 3


@pytest.mark.parametrize(
    ("files", "source", "option"),
    [
        (
            {"a.csv": "What did you think of it?\nIt was fine, I suppose.\n".replace(",", "")},
            "a.csv",
            "--no-header",
        ),
        ({"a.csv": b"PK\x03\x04\x14\0\0\0\x08\0\x9c\x01" * 9}, "a.csv", "not a zip file"),
        ({"d/train.csv": CLEAN, "d/test.csv": CLEAN}, "d", "--split"),
        ({"d/a.txt": "one\ntwo\n", "d/b.txt": "three\n"}, "d", "--format documents"),
        ({"a.dat": CLEAN}, "a.dat", "--format"),
        ({"a.csv.gz": gzip.compress(CLEAN.encode())[:-30]}, "a.csv.gz", "damaged"),
        ({"a.json": json.dumps(ROWS)[:-1]}, "a.json", "not closed"),
        ({}, "owner/name", "hf:owner/name"),
        ({"a.csv": 'text,label\n"one"\rtwo,a\nthree,b\n'}, "a.csv", "line 2: a quote is out of place"),
        ({}, "imdb", "hf:stanfordnlp/imdb"),
        (
            {"a.csv": "Feedback,junk\nBuy our pills today,junk\nAre we still on for lunch,fine\n"},
            "a.csv",
            "--header",
        ),
    ],
)
def test_an_unclear_input_names_what_settles_it(files, source, option):
    for name, content in files.items():
        saved(name, content)
    assert option in refusal("inspect", source)


def test_two_sheets_of_rows_need_a_choice():
    workbook("a.xlsx", First=[["text"], ["one"]], Second=[["text"], ["two"]])
    assert "--sheet: 'First', 'Second'" in refusal("inspect", "a.xlsx")
    assert read("a.xlsx", sheet="second") == read("a.xlsx", sheet="2") == [{"text": "two"}]


GOOD = [f"plain text é {n},a\n" for n in range(3000)]
GOOD_JSON = [json.dumps({"text": line[:-3], "label": "a"}) + "\n" for line in GOOD]


@pytest.mark.parametrize(
    ("name", "bad", "problem"),
    [
        ("a.csv", b"one,two,three\n", "3 cells"),
        ("a.csv", b"one\n", "1 cells"),
        ("a.csv", b'"never closed,a\n', "quote is out of place"),
        ("a.csv", b"caf\xe9,a\n", "not utf-8"),
        ("a.csv", b"x" * (MAX_CHARACTERS + 1) + b",a\n", "the limit is"),
        ("a.jsonl", b'{"text": \n', "not valid JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_row_stops_the_job_or_is_written_aside(name, bad, problem):
    lines = ["text,label\n", *GOOD] if name == "a.csv" else GOOD_JSON
    saved(name, "".join(lines[:1500]).encode() + bad + "".join(lines[1500:]).encode())
    assert re.search(f"{name}, line 1501: .*{problem}.*--on-bad-row skip", refusal("inspect", name))
    assert [row["text"] for row in read(name, on_bad_row="skip")] == [line[:-3] for line in GOOD]
    found = cli_json("inspect", name, "--on-bad-row", "skip")
    (aside,) = read_jsonl(found["bad_rows_file"])
    assert (found["skipped_rows"], aside["line"], aside["content"]) == (1, 1501, bad.decode("latin-1"))


def test_an_overlong_text_in_parquet_is_refused_or_skipped():
    pq.write_table(
        pa.table({"text": ["a", "b", "c" * (MAX_CHARACTERS + 1), "d"]}), "a.parquet", row_group_size=2
    )
    assert "a.parquet, row 3: a text has 1,000,001 characters" in refusal("inspect", "a.parquet")
    assert [row["text"] for row in read("a.parquet", on_bad_row="skip")] == ["a", "b", "d"]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records", "values"])
@pytest.mark.parametrize(("indent", "times"), [(0, 1), (2, 1), (0, 99)])
@pytest.mark.parametrize("columns", [["text", "label"], ["Meinung", "Note"]])
def test_every_way_that_pandas_writes_json_is_a_table(orient, indent, times, columns):
    frame = pd.DataFrame(CELLS * times, columns=columns).sample(frac=1, random_state=0)
    frame.to_json("a.json", orient=orient, indent=indent)
    assert [list(row.values())[-2:] for row in read("a.json")] == frame.values.tolist()


@pytest.mark.parametrize("times", [1, 99])
def test_pandas_json_under_the_name_of_json_lines(times):
    pd.DataFrame(ROWS * times).to_json("a.jsonl")
    assert read("a.jsonl") == ROWS * times


def test_one_row_of_json_stays_one_row():
    row = {"about": {"0": "a"}, "text": "just one", "tags": ["x"]}
    assert read(saved("a.json", json.dumps(row))) == read(saved("b.json", json.dumps(row, indent=1))) == [row]


@pytest.mark.parametrize("name", ["text", "Meinung"])
@pytest.mark.parametrize(("odd", "text"), [(float("nan"), None), (1984, "1984"), (["a"], '["a"]')])
def test_a_few_odd_values_leave_the_text_column_the_text(name, odd, text):
    texts = ["The soup was cold again.", odd, "A warm and friendly place."]
    write_jsonl("a.jsonl", [{"user": f"u{n}", name: value, "label": "a"} for n, value in enumerate(texts)])
    found = cli_json("inspect", "a.jsonl")
    assert [row[found["text_column"]] for row in found["first_rows"]] == [texts[0], text, texts[2]]


def test_no_other_column_stands_in_for_a_text_column_without_text():
    pq.write_table(pa.table({"user": ["ann", "bo"], "text": [[1, 2], [3]]}), "a.parquet")
    found = cli_json("inspect", "a.parquet")
    assert found["text_column"] is None and "does not hold text" in found["questions"][0]


@pytest.mark.parametrize("name", ["Tweet", "messages"])
def test_a_header_may_be_called_like_a_class(name):
    rows = [["Buy our pills before noon", "junk"], ["Are we still on for lunch", "fine"]]
    assert read(saved("a.csv", delimited([[name, "junk"], *rows]))) == [{name: a, "junk": b} for a, b in rows]


@pytest.mark.parametrize("question", ["Would you come back?", "Your verdict on the hotel"])
@pytest.mark.parametrize("answers", [["no", "yes", "no", "yes"], ["1", "5", "3", "4"]])
def test_a_surveys_questions_are_a_header(question, answers):
    rows = [[f"Room {number} was cold all week.", answer] for number, answer in enumerate(answers)]
    header = ["How was your stay with us this time round?", question]
    assert read(saved("a.csv", delimited([header, *rows]))) == [
        dict(zip(header, row, strict=True)) for row in rows
    ]
    assert len(read(saved("b.csv", delimited([["Is room 7 always so cold?", answers[0]], *rows])))) == 5


def test_a_backslash_before_a_letter_stays():
    content = 'text,label\n"A \\"fine\\" day.\\nIn C:\\\\temp\\tx",a\n'
    assert read(saved("a.csv", content))[0]["text"] == 'A "fine" day.\\nIn C:\\temp\\tx'


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "header", "form"),
    [
        ("a.txt", [], "__label__a {}"),
        ("a.txt", [], "{}"),
        ("a.jsonl", [], '{{"text": "{}"}}'),
        ("a.csv", ["label,text"], "a,{}"),
        ("a.tsv", ["text\tlabel"], "{}\ta"),
    ],
)
def test_a_lone_return_ends_no_row_among_line_feeds(name, header, form, end):
    texts = ["it broke\rand nobody\r\rcame", "all is well", "last\rone"]
    assert [row["text"] for row in read(saved(name, end.join([*header, *map(form.format, texts)])))] == texts


@pytest.mark.parametrize(
    ("ending", "empty"), [("csv", b""), ("csv", b"\r\n"), ("csv.gz", gzip.compress(b"", mtime=0))]
)
def test_empty_parts_hold_no_rows(ending, empty):
    for number, content in enumerate([empty, CLEAN, empty]):
        saved(f"parts/part-{number}.{ending}", content)
    assert read("parts") == read("parts/*") == ROWS


def test_a_datasets_split_can_follow_its_name(monkeypatch):
    def load(name, subset):
        if "/" not in name:
            raise ValueError("Id must be 'namespace/name'")
        return {
            split: datasets.Dataset.from_list([{"text": split}]) for split in ("train", "dev", "test_hard")
        }

    monkeypatch.setattr(datasets, "load_dataset", load)
    assert read("hf:some/set:test_hard", usual_split="test") == [{"text": "test_hard"}]
    assert read("hf:some/set", usual_split="validation") == [{"text": "dev"}]
    with pytest.raises(UsageError, match="write hf:some/set:SPLIT"):
        read("hf:some/set", usual_split="test")
    assert "hf:stanfordnlp/imdb" in refusal("inspect", "hf:imdb")
    assert "hf:OWNER/other" in refusal("inspect", "hf:other")


def test_the_label_map_hint_pairs_no_labels():
    hint = label_map_hint(["LABEL_0", "LABEL_1"], {"terrible", "great"})
    assert "--label-map LABEL_0=NAME,LABEL_1=NAME" in hint and "'great', 'terrible'" in hint


def test_a_stray_far_cell_is_refused_and_a_far_format_is_not():
    book = openpyxl.load_workbook(workbook("a.xlsx", Data=[["text", "label"], *CELLS]))
    book.active["Z1048576"].number_format = "0.00"
    book.save("a.xlsx")
    assert read("a.xlsx") == ROWS
    book.active["Z1048576"] = "oops"
    book.save("a.xlsx")
    assert "reaches to Z1048576" in refusal("inspect", "a.xlsx")


def test_an_endless_line_is_refused_unread():
    start = gzip.compress(b"text\n" + b"plain words\n" * 100_000 + b"caf\xe9\n")
    line = gzip.compress(b"a" * (LONGEST_RECORD // 8), 1) * 10
    saved("a.csv.gz", start + line + b"damaged, were it read")
    assert "line 100003: the line is past the limit" in refusal("inspect", "a.csv.gz")


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_columns_have_a_limit(name):
    row = {"text": "a b"} | {f"c{n}": "1" for n in range(MAX_COLUMNS)}
    if name == "a.parquet":
        pq.write_table(pa.Table.from_pylist([row]), name)
    else:
        saved(name, delimited([row, row.values()]) if name == "a.csv" else json.dumps(row))
    assert "more than 10,000 columns" in refusal("inspect", name)


def test_a_workbook_never_drops_columns():
    schema = pa.schema({f"c{n}": pa.string() for n in range(16_385)})
    with pytest.raises(UsageError, match="16,384 columns"):
        write_workbook(Path("a.xlsx"), schema, [])


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_json_nests_to_a_limit(name, opening, closing):
    def nested(levels):
        row = f'{{"text": "a", "deep": {opening * levels}1{closing * levels}}}'
        saved(name, row if name == "a.jsonl" else f"[{row}]")
        return row

    row = nested(32)
    pq.write_table(Corpus.open(name).head(1), "a.parquet")
    assert read("a.parquet") == [json.loads(row)]
    for levels in (33, 600, 5000):
        nested(levels)
        assert "nested more than 32 levels" in refusal("inspect", name)


def test_escape_codes_never_reach_the_terminal():
    saved("a\x1b[1m.csv", "\x1b[2Jid,text,label\n1,\x1b]0;x\x07hi,\x9b31ma\n")
    output = cli("inspect", "a\x1b[1m.csv").output
    assert "\\x1b[2Jid" in output and not {"\x1b", "\x07", "\x9b"} & set(output)


def test_a_list_of_nulls_is_shown():
    row = {"text": "a", "marks": [None, None]}
    assert cli_json("inspect", write_jsonl("a.jsonl", [row]))["first_rows"] == [row]


def test_a_quiet_run_still_says_what_it_merges_or_leaves_unread():
    saved("parts/a.csv", delimited([["text", "label"], ["hi", "Spam"], ["ho", "spam"], ["he", "ham"]]))
    saved("parts/notes.txt", "A note.")
    warnings = cli("inspect", "parts", "--quiet").stderr
    assert "are read as one" in warnings and "notes.txt" in warnings
