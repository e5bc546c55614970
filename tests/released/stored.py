"""What release 5515b55 stored and answered, and how any release's samples are moved to another folder."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq

HERE = Path(__file__).parent
FOLDER = "{folder}"  # stands for the absolute path of the samples
JOB_KEY = b"lengthwise.job"

_LEARN = "--learning-rate 0.02 --batch-size 8 --workers 1"
_TRAIN = f"--test test.jsonl --model encoder --epochs 4 {_LEARN}"
_SHORTEN = "shorten train.jsonl --model encoder --keep 0.4 --spans --limit 64 --workers 1"
_WRITE = "--max-new-tokens 12"

# These made the samples, in this order.
MAKING = {
    "file": f"{_SHORTEN} -o short.jsonl",
    "folder": "shorten test.jsonl -o short --fit-on train.jsonl --model encoder --save-shortener guided",
    "rebalanced": "rebalance biased.jsonl -o balanced.jsonl --method windows --model encoder",
    "classifier": f"train balanced.jsonl -o classifier {_TRAIN}",
    "carrier": f"train train.jsonl -o carrier {_TRAIN} --shorten guided --keep 0.3 --scorer-model encoder",
    "generator": f"train-generator train.jsonl -o generator --model decoder {_LEARN} --shortener guided",
    "generated": f"generate generator test.jsonl -o generated.jsonl --limit 8 {_WRITE}",
    "sheet": "evaluate-generated generated.jsonl --classifier carrier --train train.jsonl --model encoder "
    "--layer 2 --rating-sheet sheet.xlsx --rating-texts 3",
    "shortenings": f"compare shortening train.jsonl -o shortenings {_TRAIN} --scorer-model encoder "
    "--method attention,guided --control random --keep 0.3",
    "remedies": f"compare remedies biased.jsonl -o remedies {_TRAIN} --method windows,mlm "
    "--fill-model encoder",
    "layers": "compare layers test.jsonl -o layers --classifier classifier --scorer-model encoder",
}
# These were stopped half way. Finished, each equals the sample of its name.
UNFINISHED = {
    "file": f"{_SHORTEN} -o resumed.jsonl",
    "classifier": f"train balanced.jsonl -o resumed {_TRAIN}",
}
# These read the samples, and must answer as they did.
ASKING = {
    "inspect a file": "inspect short.jsonl --show 2",
    "inspect a folder": "inspect short --show 2",
    "shorten by guided": "shorten test.jsonl -o out.jsonl --shortener guided --limit 4",
    "shorten one text": "shorten --shortener carrier --text 'we saw the referee there on monday'",
    "predict": "predict classifier test.jsonl -o out.jsonl --limit 6",
    "predict shortened": "predict carrier test.jsonl -o out.jsonl --limit 6",
    "evaluate": "evaluate classifier test.jsonl",
    "evaluate shortened": "evaluate carrier test.jsonl",
    "generate": f"generate generator test.jsonl -o out.jsonl --limit 3 {_WRITE}",
    "generate one text": f"generate generator --keywords 'oven butter' --label cooking -n 2 {_WRITE}",
    "ratings": "evaluate-generated --ratings filled.xlsx --rating-key sheet.key.json",
}
# These are here for their --json keys alone.
OTHERS = {
    "audit": "audit biased.jsonl --model encoder",
    "skew": "skew train.jsonl -o out.jsonl --overlap 0.5 --model encoder",
    "fill": "rebalance biased.jsonl -o out.jsonl --method mlm --fill-model encoder",
    "evaluate a column": "evaluate generated.jsonl --prediction-column generated_label --length-split 12 "
    "--short-class cooking --model encoder",
    "bad rows": "inspect broken.jsonl --on-bad-row skip",
}
SHORTENERS = ("guided", "carrier", "generator", "protecting", "paper", "similarity", "random")
TEXTS = ["We saw the oven on Monday. The referee had some time. The people saw it again, after all."]


def set_times(folder):
    """Fingerprints of inputs and weights rest on them, and git keeps none."""
    for path in folder.rglob("*"):
        os.utime(path, (1_700_000_000, 1_700_000_000))


def texts_in(folder):
    return [path for path in folder.rglob("*") if path.suffix in (".json", ".md")]


def released_hash(parts):
    digest = hashlib.blake2b(digest_size=8)
    for part in map(str.encode, parts):
        digest.update(len(part).to_bytes(8, "little") + part)
    return int.from_bytes(digest.digest(), "little") >> 1


def keep_samples(answers, home=HERE):
    """The working directory holds them."""
    shutil.rmtree(home / "samples", ignore_errors=True)
    shutil.copytree(".", home / "samples", ignore=shutil.ignore_patterns("report.html", "plot.png"))
    (home / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")
    for path in (home / "answers.json", *texts_in(home / "samples")):
        path.write_text(path.read_text().replace(str(Path.cwd()), FOLDER))


def renew_digests(record, changed):
    """A model's record has a digest of each of its files, and some of those files hold a path."""
    text = record.read_text(encoding="utf-8")
    for file, digest in json.loads(text).get("digests", {}).items():
        if (path := record.parent / file) in changed:
            text = text.replace(digest, hashlib.sha256(path.read_bytes()).hexdigest())
    record.write_text(text, encoding="utf-8")


def copy_samples(folder, home=HERE):
    """As if the release had made them in this folder. Gives its answers."""
    shutil.copytree(home / "samples", folder, dirs_exist_ok=True)
    answers = json.loads((home / "answers.json").read_text())
    changes, jobs = {FOLDER: str(folder.resolve())}, {}

    def moved(text):
        for old, new in changes.items():
            text = text.replace(old, new)
        return text

    # A part's job and a comparison's file names are hashes of settings, which hold the models' paths.
    for old, parts in answers.pop("hashes"):
        new = released_hash(map(moved, parts))
        changes[f"{old:016x}"], jobs[b"%x" % old] = f"{new:016x}", b"%x" % new
        changes[f"-{old % 16**8:08x}-"] = f"-{new % 16**8:08x}-"
    with_paths = [path for path in texts_in(folder) if FOLDER in path.read_text(encoding="utf-8")]
    for path in texts_in(folder):
        path.write_text(moved(path.read_text(encoding="utf-8")), encoding="utf-8")
    for record in folder.glob("*/lengthwise.json"):
        renew_digests(record, with_paths)
    for path in folder.rglob("part-*.parquet"):
        table, notes = pq.read_table(path), pq.read_metadata(path).metadata
        with pq.ParquetWriter(path, table.schema) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata(notes | {JOB_KEY: jobs.get(notes[JOB_KEY], notes[JOB_KEY])})
    for path in sorted(folder.rglob("*"), reverse=True):
        path.rename(path.with_name(moved(path.name)))
    set_times(folder)
    return json.loads(moved(json.dumps(answers)))


def key_paths(value, path=""):
    """Every key of a JSON value, such as `variants[].accuracy`."""
    if isinstance(value, list):
        return {found for each in value for found in key_paths(each, f"{path}[]")}
    if not isinstance(value, dict):
        return set()
    below = {f"{path}.{key}".lstrip("."): each for key, each in value.items()}
    return {*below, *(found for name, each in below.items() for found in key_paths(each, name))}
