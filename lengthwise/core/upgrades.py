"""What earlier releases stored, brought into today's form. No other module knows their formats."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lengthwise.core.hashing import stable_hash

Record = dict[str, Any]

# Version 1 of the split had other hashes, and version 2 knew no templates. From version 2 on, the
# fingerprint of a job's rows begins with the version.
SPLIT_VERSION = 3
OLD_GENERATOR_SHARE = 0.05  # of the rows, which `train-generator` held out by default

_OLD_CHOICES = {"class_weight": "auto", "linear": False, "cascade": False, "long_text": "head"}
_OLD_EPOCHS = 2


def upgraded(kind: str, record: Record) -> Record:
    if kind == "classifier" and record["format_version"] < 3:
        return _classifier_as_stages(record)
    return record


def _classifier_as_stages(record: Record) -> Record:
    """Convert a classifier's record of version 1 or 2 to a list of stages.

    Version 1 is always a transformer. Version 2 has a `kind`, and its thresholds are built into its
    probabilities.
    """
    kind, choices = record.get("kind", "transformer"), dict(record.get("choices", {}))
    if choices.get("long_text") == "head":
        del choices["long_text"]  # it was the default, and nobody's choice
    stages: list[Record] = [] if kind == "transformer" else [{"name": "linear"}]
    if kind == "transformer":
        stages.append({"name": "transformer", "long_text": choices.get("long_text", "all")})
    if kind == "cascade":
        routing = {name: record["cascade"][name] for name in ("threshold", "mix")}
        view = record["cascade"]["reading"] | {"joins_text": True}
        stages.append({"name": "transformer", "long_text": "all", "view": view, **routing})
    if kind == "linear" and "settings" in record:
        record = record | {"settings": record["settings"] | {"epochs": None}}
    is_independent = (record.get("exported") or {}).get("independent_labels")
    return record | {
        "kind": kind,
        "choices": choices,
        "stages": stages,
        "task": "best-of-independent-labels" if is_independent else "single-label",
        "decision": {},
        "label_type": "int64" if record.get("integer_labels") else record.get("label_type", "string"),
    }


def split_version_of(manifest: Path, overwrite: bool) -> int:
    """Return the version of the split to use.

    An unfinished job keeps the one that it began with, and so its held-out rows.
    """
    if overwrite or not manifest.is_file():
        return SPLIT_VERSION
    return _split_version(json.loads(manifest.read_text(encoding="utf-8")).get("job", {}))


def _split_version(job: Record) -> int:
    if "fingerprint" not in job:
        return SPLIT_VERSION
    version, separator, _ = job["fingerprint"].partition("-")
    return int(version) if separator else 1


def old_row_hashes(
    texts: Sequence[str | None],
    pairs: Sequence[str | None] | None,
    labels: Sequence[str | None],
    links: Sequence[Sequence[str | None]],
) -> tuple[list[int], list[int]]:
    """Return the hashes by which earlier releases split a batch of rows, and the keys that ordered it."""
    text_pairs = zip(texts, pairs or [None] * len(texts), strict=True)
    split_groups = [stable_hash("validation", text, pair) for text, pair in text_pairs]
    salt = stable_hash(*split_groups)
    for column in links:
        linked = zip(column, split_groups, strict=True)
        split_groups = [
            split_group if link is None else stable_hash("origin", link) for link, split_group in linked
        ]
    return split_groups, [stable_hash(salt, index, label) for index, label in enumerate(labels)]


def upgraded_job(earlier: Record, today: Record) -> Record:
    """Convert the job description of an older unfinished run, so that repeating its command resumes it."""
    job = dict(earlier)
    for key in ("settings", "classifier"):
        if "routing" in today.get(key, {}) and key in job:  # it was not recorded before
            job[key] = {"routing": today[key]["routing"]} | job[key]
    if _split_version(earlier) > 1:
        return job
    for key in ("settings", "classifier"):
        if job.get(key, {}).get("epochs") == _OLD_EPOCHS and today.get(key, {}).get("epochs") is None:
            job[key] = job[key] | {"epochs": None}
    if "goal" in today:  # the first release had no class weights
        job.setdefault("goal", today["goal"])
    if "choices" in today:
        chosen = job.get("choices", {}).items()
        job["choices"] = {name: value for name, value in chosen if value != _OLD_CHOICES.get(name)}
        if today["choices"].get("long_text") == "head":
            job["choices"].setdefault("long_text", "head")
    return job


def job_as_begun(earlier: Record, today: Record) -> Record:
    """Return the earlier description if it is of the same job, or else the new one.

    The parts of an output hold a hash of their job's description, so a resumed run must keep that
    description.
    """
    return earlier if upgraded_job(earlier, today) == json.loads(json.dumps(today)) else today


def old_checkpoint(run: Path) -> Path | None:
    """Return the latest checkpoint of a version 1 training run, which Ray Train's snapshot file names."""
    if not (snapshot := run / "checkpoint_manager_snapshot.json").is_file():
        return None
    latest = json.loads(snapshot.read_text(encoding="utf-8"))["latest_checkpoint_result"]
    return latest and run / latest["checkpoint_dir_name"]


def clear_old_comparison(folder: Path, generated: Path) -> None:
    """Remove the texts that earlier releases kept in a comparison's folder.

    Training texts are deleted, and generated texts are moved to `generated`.
    """
    for file in folder.glob("cache/*/" + "[0-9a-f]" * 16 + ".parquet"):
        file.unlink()
        if not any(file.parent.iterdir()):
            file.parent.rmdir()
    if (folder / "generated").is_dir() and not generated.exists():
        (folder / "generated").rename(generated)


def upgraded_shortener(state: Record) -> Record:
    """Upgrade the state of a pickled `Shortener`.

    It held its spec as `_spec`, or before that `_recipe`. The first release kept the parameters only in that
    spec.
    """
    state = {"_spec" if name == "_recipe" else name: value for name, value in state.items()}
    if "_device" in state:
        state |= dict(state["_spec"].settings, device=state.pop("_device"), _warned=False)
    return state


def upgraded_explanation(values: list[Any]) -> list[Any]:
    """Upgrade the field values of a pickled `Explanation`.

    Each clause of its evidence used to have a single span.
    """
    evidence = [{"spans": [(clause["start"], clause["end"])]} | clause for clause in values[4]]
    return [*values[:4], evidence, *values[5:]]


def upgraded_parameters(parameters: Record) -> Record:
    """Reset the old defaults that earlier releases pickled as a loaded `Classifier`'s options."""
    if "stages" in parameters:
        return parameters
    unchosen = {"long_text": "head", "epochs": _OLD_EPOCHS if parameters.get("linear") else None}
    return parameters | {name: None for name, value in unchosen.items() if parameters.get(name) == value}
