"""The `evaluate-generated` pipeline."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
import ray.data

from lengthwise.actors import judging
from lengthwise.actors.judging import SIDES, ToPairs
from lengthwise.core.columns import Columns, find_label, find_texts, names_label, require
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.settings import Resources
from lengthwise.corpus.naming import Named, text_columns
from lengthwise.methods.classifying.description import Description
from lengthwise.methods.classifying.metrics import wilson_interval
from lengthwise.methods.generating.bertscore import BertScoreModel
from lengthwise.methods.generating.wording import COPY_WORDS, Hashes
from lengthwise.pipelines.predicting import classifying_steps
from lengthwise.pipelines.reading import with_any_input
from lengthwise.pipelines.stages import Step, arrow_schema, map_steps, map_tasks, plain_errors, tables
from lengthwise.runtime.start import connect

_SCORES = ("precision", "recall", "f1")


@dataclass(frozen=True)
class Judges:
    """Each is optional. `training` is the generator's training rows and their text column."""

    bertscore: BertScoreModel | None
    classifier: Description | None
    training: tuple[ray.data.Dataset, str] | None


@with_any_input
def evaluate_generated(
    dataset: ray.data.Dataset,
    *,
    classifier: str | PathLike[str] | None = None,
    label_map: Mapping[str, object] | None = None,
    train: ray.data.Dataset | None = None,
    bertscore: bool = True,
    model: str | PathLike[str] | None = None,
    layer: int | None = None,
    generated_column: str | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    keywords_column: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
) -> dict[str, Any]:
    """Measure what `generate` wrote, and return what `lengthwise evaluate-generated --json` prints."""
    resources = Resources.of(workers=workers, gpus_per_worker=gpus_per_worker)
    connect()
    named = Named(text_column, None, label_column)
    columns = pair_columns(arrow_schema(dataset), named, generated_column, keywords_column, seed)
    judges = Judges(
        BertScoreModel.prepare(None if model is None else str(model), layer)
        if bertscore and columns.original
        else None,
        None if classifier is None else Description.load(str(classifier), False, label_map),
        None if train is None else (train, training_column(arrow_schema(train), columns)),
    )
    return judge(shuffled_pairs(dataset, columns), columns, judges, resources, SILENT)


def pair_columns(
    schema: pa.Schema, named: Named, generated: str | None, keywords: str | None, seed: int
) -> ToPairs:
    """The columns that `generate` wrote, under any prefix. Text made from keywords alone has no original."""
    names = schema.names
    written = [name for name in names if name.endswith("generated_text")]
    prefix = written[-1].removesuffix("generated_text") if written else ""
    generated = require(names, generated or prefix + "generated_text", "--generated-column")
    if generated not in text_columns(schema) and not pa.types.is_list(schema.field(generated).type):
        raise UsageError(f"Column {generated!r} does not hold text. Name another with --generated-column.")
    if keywords is not None:
        keywords = require(names, keywords, "--keywords-column")
    keywords = keywords or next((name for name in (prefix + "keywords", "keywords") if name in names), None)
    asked = prefix + "generated_label" if prefix + "generated_label" in names and not named.label else None

    ours = (generated, keywords, *written, prefix + "generated_label", prefix + "sample", named.label)
    texts = [name for name in text_columns(schema) if name not in ours and not names_label(name)]
    original = find_texts(names, texts, named.text, None).text if texts or named.text else None
    has_label = named.label or any(map(names_label, names))
    label = find_label(names, Columns(generated), named.label).label if has_label else None
    return ToPairs(generated, original, asked, label, keywords, seed)


def training_column(schema: pa.Schema, columns: ToPairs) -> str:
    return Named(columns.original if columns.original in schema.names else None).texts_in(schema).text


def shuffled_pairs(dataset: ray.data.Dataset, columns: ToPairs) -> ray.data.Dataset:
    with plain_errors():
        pairs = map_tasks(dataset, columns).materialize()
        if not pairs.count():
            raise UsageError("The input has no rows.")
        return pairs.sort("key").materialize()


def judge(
    pairs: ray.data.Dataset, columns: ToPairs, judges: Judges, resources: Resources, progress: Progress
) -> dict[str, Any]:
    rows, sides = pairs.count(), SIDES if columns.original else SIDES[:1]
    progress.step("Measuring the wording", rows)
    sums, hashes = _added_up(map_tasks(pairs, judging.measure_wording), progress)
    result: dict[str, Any] = {
        "rows": rows,
        "blank_texts": int(sums["blank"]),
        "keyword_coverage": _share(sums["used"], sums["keywords"]),
        "diversity": {side: _diversity(side, sums, hashes) for side in sides},
        "copy_run_words": COPY_WORDS,
        "copied_from_source": _copied(sums, sums) if columns.original else None,
        **dict.fromkeys(("copied_from_training", "label_agreement", "original_accuracy", *_SCORES)),
    }
    if judges.classifier is not None:
        found = {name.removeprefix("label ") for name in sums if name.startswith("label ")}
        result |= _agreement(pairs, sides, judges.classifier, found, resources, progress)
    if judges.training is not None:
        training, column = judges.training
        progress.step("Searching the training rows")
        search = partial(judging.find_runs, column, ray.put(hashes["runs"]))
        shared = _added_up(map_tasks(training, search), progress)[1].get("runs", np.zeros(0, np.uint64))
        copies, _ = _added_up(map_tasks(pairs, partial(judging.count_copies, ray.put(shared))), SILENT)
        result["copied_from_training"] = _copied(copies, sums)
    if judges.bertscore is not None:
        result |= _bertscore(pairs, judges.bertscore, resources, progress)
    return result


def _added_up(summaries: ray.data.Dataset, progress: Progress) -> tuple[Counter[str], dict[str, Hashes]]:
    sums: Counter[str] = Counter()
    parts = defaultdict(list)
    for table in tables(summaries):
        before = sums["rows"]
        for name, total, hashes in zip(table["name"].to_pylist(), table["sum"], table["hashes"], strict=True):
            if hashes.is_valid:
                parts[name].append(hashes.values.to_numpy())
            else:
                sums[name] += total.as_py()
        progress.advance(int(sums["rows"] - before))
    return sums, {name: np.unique(np.concatenate(arrays)) for name, arrays in parts.items()}


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _diversity(side: str, sums: Counter[str], hashes: dict[str, Hashes]) -> dict[str, float | None]:
    return {
        "mean_words": sums[f"{side} words"] / sums["rows"],
        **{f"distinct_{n}": _share(len(hashes[f"{side} {n}"]), sums[f"{side} {n}"]) for n in (1, 2)},
        "distinct_texts": len(hashes[f"{side} texts"]) / sums["rows"],
        "repeated_trigrams": _share(sums[f"{side} repeats"], sums[f"{side} 3"]),
    }


def _copied(copies: Counter[str], sums: Counter[str]) -> dict[str, float | None]:
    return {
        "words": _share(copies["copied"], sums["generated words"]),
        "texts": copies["copying"] / sums["rows"],
    }


def _agreement(
    pairs: ray.data.Dataset,
    sides: tuple[str, ...],
    classifier: Description,
    found: set[str],
    resources: Resources,
    progress: Progress,
) -> dict[str, Any]:
    if not found:
        raise UsageError("--classifier needs labels to agree with. Name them with --label-column.")
    labels, total = classifier.labels_matching(found), pairs.count() * len(sides)
    progress.step("Classifying", total, "texts")
    steps = [*classifying_steps(classifier, Columns("text"), half=False), Step.ready(judging.count_agreement)]
    texts = map_tasks(pairs, partial(judging.labelled_sides, sides))
    right, judged = Counter[str](), Counter[str]()
    for table in tables(map_steps(texts, steps, resources, total, cpu_batch_rows=64)):
        for entry in table.to_pylist():
            judged[entry["side"]] += entry["rows"]
            right[entry["side"]] += entry["rows"] * (labels[entry["predicted"]] == entry["label"])
        progress.advance(sum(table["rows"].to_pylist()))
    result: dict[str, Any] = {"classifier": classifier.model}
    for side, name in zip(SIDES, ("label_agreement", "original_accuracy"), strict=True):
        if judged[side]:
            result |= {
                name: right[side] / judged[side],
                f"{name}_interval": wilson_interval(right[side], judged[side]),
            }
    return result


def _bertscore(
    pairs: ray.data.Dataset, chosen: BertScoreModel, resources: Resources, progress: Progress
) -> dict[str, Any]:
    progress.step("Computing BERTScore", pairs.count())
    step = Step(partial(judging.ScorePairs, chosen), has_model=True)
    sums, _ = _added_up(map_steps(pairs, [step], resources, pairs.count(), judging.SHUFFLED_ROWS), progress)
    return {
        **{name: sums[name] / sums["rows"] for name in _SCORES},
        "shuffled": {name: _share(sums[f"shuffled {name}"], sums["shuffled rows"]) for name in _SCORES},
        "bertscore_model": chosen.model,
        "bertscore_layer": chosen.layer,
        "truncated_pairs": int(sums["truncated"]),
    }


def texts_to_rate(pairs: ray.data.Dataset, count: int) -> dict[str, list[str]]:
    """From different rows if there are enough, since a text beside its own original gives itself away."""
    pairs.context.execution_options.preserve_order = True
    rows = pairs.take(2 * count)
    return {
        "generated": [row["generated"] for row in rows[:count]],
        "original": list(dict.fromkeys(row["original"] for row in reversed(rows)))[:count],
    }
