"""`evaluate-generated`: measuring what `generate` wrote, and blind ratings of it."""

from collections import Counter
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from lengthwise.actors import Step, arrow
from lengthwise.classification.inference import ModelOutputs, classifying_steps
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.core.columns import Columns, find_label, find_texts, names_label, require
from lengthwise.core.errors import UsageError
from lengthwise.core.intervals import wilson_interval
from lengthwise.core.progress import SILENT, Progress
from lengthwise.core.stored import rating_key
from lengthwise.corpus.column_names import NamedColumns, text_columns
from lengthwise.corpus.workspace import target_path
from lengthwise.engines.base import PLAIN_BATCH_ROWS, Rows, shuffle_batch_rows
from lengthwise.generation.bertscore import BertScoreModel
from lengthwise.generation.commands import EvaluateGenerated
from lengthwise.generation.ratings import read_ratings, write_rating_sheet
from lengthwise.generation.reports.evaluation import generation_lines, generation_table, ratings_table
from lengthwise.generation.steps import evaluating
from lengthwise.generation.steps.evaluating import TEXT_KINDS, ToPairs
from lengthwise.generation.text_metrics import COPY_WORDS
from lengthwise.jobs.run import Run
from lengthwise.reports.result import Result

_SCORES = ("precision", "recall", "f1")


def run(options: EvaluateGenerated, run: Run) -> Result:
    if options.ratings:
        return _read_ratings(options)
    if options.data is None:
        raise UsageError("Give the file that `generate` wrote, or else --ratings with a filled sheet.")
    source, progress = run.open(), run.progress
    columns = _pair_columns(
        source.schema, run.named, options.generated_column, options.keywords_column, options.seed
    )
    if columns.original_label:
        (source,) = run.respelled([(source, columns.original_label)])
    if options.rating_sheet and not columns.original:
        raise UsageError("A blind rating needs the original texts. Name them with --text-column.")
    if training := None if options.train is None else run.open("train"):
        named = NamedColumns(columns.original if columns.original in training.schema.names else None)
        training_text = named.texts_in(training.schema).text
    progress.step("Loading the models")
    scorer = (
        BertScoreModel.prepare(options.model, options.layer)
        if options.bertscore and columns.original
        else None
    )
    classifier = options.classifier and ClassifierSpec.load(options.classifier, False, options.label_map)
    if classifier:
        classifier.require_classes("evaluate-generated")

    pairs = source.rows().apply(columns).materialize()
    text_kinds = TEXT_KINDS if columns.original else TEXT_KINDS[:1]
    progress.step("Measuring the wording", source.count)
    sums = _added_up(pairs.apply(evaluating.measure_wording), progress)
    if not (rows := int(sums["rows"])):
        raise UsageError("The input has no rows.")
    progress.step("Counting the different words")
    hashes = pairs.map_batches(evaluating.hash_wording, max(shuffle_batch_rows(rows), PLAIN_BATCH_ROWS))
    distinct = _added_up(hashes.sorted_by(["hash"]).map_batches(evaluating.count_different), SILENT)
    pairs = pairs.sorted_by(["key"])
    result: dict[str, Any] = {
        "rows": rows,
        "blank_texts": int(sums["blank"]),
        "keyword_coverage": _share(sums["used"], sums["keywords"]),
        "diversity": {kind: _diversity(kind, sums, distinct) for kind in text_kinds},
        "copy_run_words": COPY_WORDS,
        "copied_from_source": _copied(sums, sums) if columns.original else None,
        **dict.fromkeys(("copied_from_training", "label_agreement", "original_accuracy", *_SCORES)),
    }
    if classifier:
        seen_labels = {name.removeprefix("label ") for name in sums if name.startswith("label ")}
        result |= _agreement(pairs, text_kinds, classifier, seen_labels, rows, progress)
    if training:
        progress.step("Searching the training rows", training.count)
        written = pairs.apply(partial(evaluating.long_runs, "generated", None)).gathered(evaluating.all_runs)
        search = partial(evaluating.long_runs, training_text, written)
        shared = training.rows().apply(search).materialize(progress).gathered(evaluating.all_runs)
        copies = _added_up(pairs.apply(partial(evaluating.count_copies, shared)), SILENT)
        result["copied_from_training"] = _copied(copies, sums)
    if scorer is not None:
        result |= _bertscore(pairs, scorer, rows, progress)

    shown = Result(result, table=generation_table(result), answer=generation_lines(result))
    if options.rating_sheet:
        sheet = target_path(options.rating_sheet)
        count = write_rating_sheet(sheet, _texts_to_rate(pairs, options.rating_texts), options.seed)
        shown.update(rating_sheet=str(sheet), rating_key=str(rating_key(sheet)))
        shown.summary = [
            f"Wrote {count} texts to {options.rating_sheet}. Keep {rating_key(sheet).name} from the raters."
        ]
    return shown


def _read_ratings(options: EvaluateGenerated) -> Result:
    if options.rating_sheet or options.classifier or options.train is not None:
        raise UsageError("--ratings only reads filled sheets. Measure the texts in a call of their own.")
    ratings = read_ratings(
        [options.ratings] if isinstance(options.ratings, str) else options.ratings, options.rating_key
    )
    return Result({"ratings": ratings}, table=ratings_table(ratings))


def _pair_columns(
    schema: pa.Schema, named: NamedColumns, generated: str | None, keywords: str | None, seed: int
) -> ToPairs:
    """Find the columns that `generate` wrote, under any prefix.

    Text that was generated from keywords alone has no original.
    """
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


def _added_up(summaries: Rows, progress: Progress) -> Counter[str]:
    sums: Counter[str] = Counter()
    for table in summaries.tables():
        before = sums["rows"]
        for entry in table.to_pylist():
            sums[entry["name"]] += entry["sum"]
        progress.advance(int(sums["rows"] - before))
    return sums


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _diversity(kind: str, sums: Counter[str], distinct: Counter[str]) -> dict[str, float | None]:
    return {
        "mean_words": sums[f"{kind} words"] / sums["rows"],
        **{f"distinct_{n}": _share(distinct[f"{kind} {n}"], sums[f"{kind} {n}"]) for n in (1, 2)},
        "distinct_texts": distinct[f"{kind} texts"] / sums["rows"],
        "repeated_trigrams": _share(sums[f"{kind} repeats"], sums[f"{kind} 3"]),
    }


def _copied(copies: Counter[str], sums: Counter[str]) -> dict[str, float | None]:
    return {
        "words": _share(copies["copied"], sums["generated words"]),
        "texts": copies["copying"] / sums["rows"],
    }


def _agreement(
    pairs: Rows,
    text_kinds: tuple[str, ...],
    classifier: ClassifierSpec,
    seen_labels: set[str],
    rows: int,
    progress: Progress,
) -> dict[str, Any]:
    if not seen_labels:
        raise UsageError("--classifier needs labels to agree with. Name them with --label-column.")
    labels, total = classifier.task.labels.spelled_like(seen_labels, progress), rows * len(text_kinds)
    progress.step("Classifying", total, "texts")
    steps = [
        *classifying_steps(classifier, Columns("text")),
        Step.ready(partial(_count_agreement, classifier, labels)),
    ]
    texts = pairs.apply(partial(evaluating.labelled_texts, text_kinds))
    agreeing, evaluated = Counter[str](), Counter[str]()
    for entry in texts.map(steps, total, batch_rows=64).tallies(progress):
        evaluated[entry["kind"]] += entry["rows"]
        agreeing[entry["kind"]] += entry["rows"] if entry["agrees"] else 0
    result: dict[str, Any] = {"classifier": classifier.name}
    for kind, name in zip(TEXT_KINDS, ("label_agreement", "original_accuracy"), strict=True):
        if evaluated[kind]:
            result |= {
                name: agreeing[kind] / evaluated[kind],
                f"{name}_interval": wilson_interval(agreeing[kind], evaluated[kind]),
            }
    return result


def _count_agreement(classifier: ClassifierSpec, labels: list[str], table: pa.Table) -> pa.Table:
    """Count the texts whose label the classifier predicts. A blank text gets no prediction."""
    outputs = ModelOutputs.of(table)
    predicted = classifier.task.flags(classifier.decision.predictions(outputs.probabilities))
    is_its_label = table["label"].to_numpy()[:, None] == np.array(labels, object)
    agrees = (predicted & is_its_label).any(axis=1) & outputs.has_text
    return arrow.tallied(pa.table({"kind": table["kind"], "agrees": agrees}))


def _bertscore(pairs: Rows, chosen: BertScoreModel, rows: int, progress: Progress) -> dict[str, Any]:
    progress.step("Computing BERTScore", rows)
    step = Step(partial(evaluating.ScorePairs, chosen), has_model=True)
    sums = _added_up(pairs.map([step], rows, evaluating.SHUFFLED_ROWS), progress)
    return {
        **{name: sums[name] / sums["rows"] for name in _SCORES},
        "shuffled": {name: _share(sums[f"shuffled {name}"], sums["shuffled rows"]) for name in _SCORES},
        "bertscore_model": chosen.model,
        "bertscore_layer": chosen.layer,
        "truncated_pairs": int(sums["truncated"]),
    }


def _texts_to_rate(pairs: Rows, count: int) -> dict[str, list[str]]:
    """Pick generated and original texts for a blind rating.

    They come from different rows if there are enough, since raters could recognise a text beside its
    original.
    """
    rows = list(
        islice((row for table in pairs.tables() for row in table[: 2 * count].to_pylist()), 2 * count)
    )
    return {
        "generated": [row["generated"] for row in rows[:count]],
        "original": list(dict.fromkeys(row["original"] for row in reversed(rows)))[:count],
    }
