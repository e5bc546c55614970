"""No command loses a user's files. The tests walk the command table, so that a new option can't be missed."""

import shutil
from functools import cache
from itertools import product
from pathlib import Path

import pytest
from support import BERT_TINY, QUICK_TRAINING, cli, refusal, topic_rows, write_jsonl
from typer.main import get_command

import lengthwise
from lengthwise import Shortener, UsageError
from lengthwise.cli import app
from lengthwise.commands import COMMANDS
from lengthwise.core.locations import location, remove_file, remove_folder
from lengthwise.core.settings import usage_of

NO_PATHS = {
    *("class_weight", "metric", "long_text", "budget", "budgets", "only"),
    *("format", "delimiter", "quote", "encoding", "sheet", "split", "subset", "on_bad_row", "column_prefix"),
    *("method", "methods", "controls", "shorten", "preset", "protect", "keep", "engine", "address"),
    *("text", "keywords", "label", "label_map", "label_separator", "length_split", "short_class"),
    *("prompts", "sampling", "samplings", "stages", "labelling_tool", "empty_labels", "pair"),
    *("task", "by", "out_of_scope_label", "teacher_url", "instructions"),
    "answers",  # a folder in which only files of our own, named by a hash, are added to
}
ALSO_NEEDED = {"skew": {"overlap": 0.5}, "rebalance": {"method": "mlm"}}
ALSO_NEEDED["label"] = {"stages": "linear,embeddings,transformer"}
HEAD = ("--method", "head", "--model", BERT_TINY)


def options_of(command, role):
    return [name for name, field in COMMANDS[command].offered().items() if getattr(usage_of(field), role)]


@cache
def flags_of(command):
    found = get_command(app)
    for word in words_of(command):
        found = found.commands[word]
    return {param.name: param for param in found.params}


def words_of(command):
    return command.replace("compare_", "compare ").replace("_", "-").split()


def command_line(command, given):
    flags, fields = flags_of(command), COMMANDS[command].offered()
    needed = {name: "elsewhere" for name, field in fields.items() if field.is_required() or name == "output"}
    values = (
        {"data": "elsewhere"}
        | needed
        | ALSO_NEEDED.get(command, {})
        | ({"output": "new"} if "output" in needed else {})
        | given
    )
    arguments = [values.pop(name) for name in COMMANDS[command].arguments]
    named = [word for name, value in values.items() for word in (flags[name].opts[0], value)]
    return [*words_of(command), *arguments, *named, "--overwrite"]


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


PAIRS = [
    (command, read, written)
    for command in COMMANDS
    for read, written in product(options_of(command, "reads"), options_of(command, "writes"))
]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_that_takes_words_says_whether_it_is_a_path(command):
    worded = {
        name
        for name, flag in flags_of(command).items()
        if flag.type_descriptor.annotation in (str, list[str])
    }
    unmarked = worded - {*options_of(command, "reads"), *options_of(command, "writes")}
    assert "data" in worded
    assert {name for name in unmarked - NO_PATHS if not name.endswith("_column")} == set()


@pytest.mark.parametrize(("command", "read", "written"), PAIRS)
def test_no_output_is_or_holds_an_input(command, read, written):
    is_model = usage_of(COMMANDS[command].model_fields[read]).reads == "model"
    source = Path("folder/mine.xlsx")
    own_file = source / "config.json" if is_model else source
    own_file.parent.mkdir(parents=True)
    own_file.write_text("mine")
    Path("link.xlsx").symlink_to(source)
    Path("hard.xlsx").hardlink_to(own_file)
    before = everything()
    for target in (source, "folder", "link.xlsx", "hard.xlsx"):
        assert "destroy the input" in refusal(*command_line(command, {read: source, written: target}))
    with pytest.raises(UsageError, match="destroy the input"):
        needed = {name: "new" for name, own in COMMANDS[command].offered().items() if own.is_required()}
        needed |= ALSO_NEEDED.get(command, {})
        getattr(lengthwise, command)(
            **needed | {read: source, written: own_file.absolute(), "overwrite": True}
        )
    assert everything() == before


@pytest.mark.parametrize(
    ("command", "written"), sorted({(command, written) for command, _, written in PAIRS})
)
def test_overwrite_takes_no_folder_that_holds_a_users_file(command, written):
    Path("mine.xlsx").mkdir()
    Path("mine.xlsx/notes.txt").write_text("mine")
    before = everything()
    assert "did not write" in refusal(*command_line(command, {written: "mine.xlsx"}))
    assert everything() == before


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("tables", "tables/short.csv"),
        ("tables/*.jsonl", "tables/short.jsonl"),
        ("tables/**/*.*", "tables/parts"),
        ("classes", "classes/short.csv"),
        ("classes", "classes/good/short.csv"),
        ("classes", "classes/parts"),
    ],
)
def test_an_output_that_a_rerun_would_read_is_refused(source, output):
    for folder in ("tables", "classes/good", "classes/bad"):
        Path(folder).mkdir(parents=True)
    write_jsonl("tables/in.jsonl", topic_rows(3))
    assert "a rerun would read it" in refusal("shorten", source, "-o", output, *HEAD)


def test_an_output_beside_the_rows_that_a_rerun_leaves_unread_is_written():
    Path("data").mkdir()
    write_jsonl("data/train.jsonl", topic_rows(3))
    for source, output in (("data", "data/parts"), ("data/*.jsonl", "data/short.csv")):
        for _ in range(2):
            assert "Wrote 3 rows" in cli("shorten", source, "-o", output, *HEAD, "--overwrite").stdout


@pytest.mark.parametrize(
    "name", ["out.csv.lengthwise.json", "out.csv.bad-rows.jsonl", ".out.csv.unfinished/in"]
)
def test_what_is_written_beside_an_output_is_no_input(name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text('{"text": "a"}\n{broken\n{"text": "b"}\n')
    before = everything()
    words = ["shorten", name, "--format", "jsonl", "--on-bad-row", "skip", "-o", "out.csv", *HEAD]
    assert "destroy the input" in refusal(*words, "--overwrite")
    assert everything() == before


def test_bad_rows_of_an_earlier_run_are_never_replaced_unasked():
    Path("in.jsonl").write_text('{"text": "a"}\n{broken\n')
    words = ["shorten", "in.jsonl", "--on-bad-row", "skip", "-o", "out.csv", *HEAD]
    (aside := Path("out.csv.bad-rows.jsonl")).write_text("mended by hand\n")
    assert "--overwrite" in refusal(*words) and aside.read_text() == "mended by hand\n"
    cli(*words, "--overwrite")
    assert "{broken" in aside.read_text()
    Path("out.csv").unlink()
    cli(*words)  # the same bad rows again, as in a resumed run

    Path("out.csv").unlink()
    Path(".out.csv.unfinished").mkdir()
    aside.write_text("mended by hand\n")
    cli(*words)
    assert (
        aside.read_text() == "mended by hand\n" and "{broken" in Path("out.csv.2.bad-rows.jsonl").read_text()
    )


def test_a_link_in_a_folder_of_rows_protects_what_it_points_to():
    Path("data").mkdir()
    Path("data/in.jsonl").symlink_to(Path(write_jsonl("real.jsonl", topic_rows(3))).absolute())
    assert "destroy the input" in refusal("shorten", "data", "-o", "real.jsonl", *HEAD, "--overwrite")


def test_the_model_that_a_shortener_names_is_an_input(topic_model):
    shutil.copytree(topic_model["output"], "model")
    Shortener(model="model").save("saved")
    for shortener in ("saved", Shortener(model="model")):
        with pytest.raises(UsageError, match="destroy the input"):
            lengthwise.train(topic_rows(30), "model", shortener=shortener, overwrite=True)


def test_overwriting_a_comparison_removes_only_what_it_wrote(tiny_model):
    rows = write_jsonl("in.jsonl", topic_rows(30))
    words = ["compare", "layers", rows, "-o", "layers", "--scorer-model", tiny_model()]
    test = write_jsonl("test.jsonl", topic_rows(30, 1))
    training = [*words, "--test", test, *QUICK_TRAINING, "--epochs", 1]
    cli(*training)
    assert "destroy the input" in refusal(*words, "--classifier", "layers/classifier", "--overwrite")
    mine = [Path("layers", name) for name in ("notes.txt", "runs/notes.json", "classifier/notes.txt")]
    for path in mine:
        path.write_text("mine")
    before = everything()
    assert "did not write" in refusal(*training, "--overwrite")
    assert everything() == before

    mine.pop().unlink()
    shutil.copytree("layers/classifier", "kept")
    cli(*words, "--classifier", "kept", "--overwrite")
    assert all(map(Path.exists, mine)) and not Path("layers/classifier").exists()
    shutil.copytree("kept", "layers/classifier")  # now the user's
    cli(*words, "--classifier", "kept", "--overwrite")
    assert "did not write" in refusal(*training, "--overwrite")
    assert Path("layers/classifier/model.safetensors").exists()


def test_a_name_at_a_uri_is_never_a_pattern():
    paths = {name: location(f"memory://guard/{name}") for name in ("run[1]/a*", "run1/a", "run[1]x", "run1x")}
    for path in paths.values():
        path.write_bytes(b"")
    remove_folder(location("memory://guard/run[1]"))
    remove_file(paths["run[1]x"])
    assert [name for name, path in paths.items() if path.exists()] == ["run1/a", "run1x"]
