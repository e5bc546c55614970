"""`label`: a label for every row, from a teacher and its student, or from the classes' names alone."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np

from lengthwise.classification.reports.evaluation import format_scores
from lengthwise.classification.settings import STAGES
from lengthwise.classification.training_output import ModelOutput
from lengthwise.core.arrays import Ints
from lengthwise.core.columns import Columns, listed, refuse_clashes
from lengthwise.core.errors import UsageError
from lengthwise.core.locations import remove_folder
from lengthwise.core.scratch import scratch_folder
from lengthwise.corpus.training_columns import TrainingColumns
from lengthwise.corpus.workspace import beside, locked, target_path
from lengthwise.engines.local import LocalEngine
from lengthwise.jobs.input_columns import texts_for_training
from lengthwise.jobs.language_checks import sampled_texts
from lengthwise.jobs.row_output import check_row_output
from lengthwise.jobs.run import Input, Run
from lengthwise.labelling import report
from lengthwise.labelling.answer_store import AnswerStore, answers_folder
from lengthwise.labelling.answers import NOT_ASKED, TeacherAnswers
from lengthwise.labelling.commands import URL_CALLS, Label
from lengthwise.labelling.label_set import LabelSet
from lengthwise.labelling.names_alone import embedded, name_scores, self_trained
from lengthwise.labelling.next_rows import labels_so_far, write_next_rows
from lengthwise.labelling.output import ADDED_COLUMNS, Labelled, write_rows
from lengthwise.labelling.pools import Pool, drawn_pools
from lengthwise.labelling.proof import Proof
from lengthwise.labelling.risk import Risk
from lengthwise.labelling.rounds import teach
from lengthwise.labelling.scoring import Scores, score_units
from lengthwise.labelling.student import School, TrainedStudent, student_plan
from lengthwise.labelling.teachers.base import FunctionTeacher, Teacher
from lengthwise.labelling.teachers.choice import chosen_teacher
from lengthwise.labelling.texts import NO_UNIT, CorpusTexts
from lengthwise.networks.tokenizer_files import word_counter
from lengthwise.reports.result import Result
from lengthwise.text.language_id import main_language


def run(options: Label, run: Run) -> Result:
    started, progress, plan = time.perf_counter(), run.progress, student_plan(options)
    labels = None if options.labels is None else LabelSet.of(options.labels)
    run.cost = max(stage.cost for stage in plan.stages)
    source, named = texts_for_training(run.open(split="train"), run.named, progress)
    columns = named.texts_in(source.schema)
    if options.next is None:
        refuse_clashes(source.schema.names, [options.column_prefix + name for name in ADDED_COLUMNS])
    check_row_output(run, source)
    teacher = chosen_teacher(options, run, labels, columns)
    if options.dry_run:
        return _dry_run(options, source, teacher)
    progress.step("Loading the model")
    plan.prepare()
    run.uses_gpus = any(stage.has_network for stage in plan.stages) or run.cost >= 1
    if source.corpus is None:  # a Ray dataset is read several times, and must be the same each time
        source = replace(source, content=source.rows().materialize())
    progress.step("Reading the rows", source.count)
    texts = CorpusTexts(source.tables(columns.text_inputs), columns, progress)
    if not len(texts):
        raise UsageError(f"No row has a text in {columns.text!r}. Name another --text-column.")
    random = np.random.default_rng(options.seed)
    with scratch_folder() as workspace:
        school_of = partial(School, plan, texts, engine=LocalEngine(run.resources), workspace=workspace)
        if options.next is not None:
            labels, given = labels_so_far(run, source, columns, texts, labels)
            school = school_of(labels)
            pool = next(drawn_pools(school, random, given == NOT_ASKED))
            return write_next_rows(options, run, source, school, pool, given)
        labels = teacher.labels if teacher else labels
        assert labels is not None
        school = school_of(labels)
        pools = drawn_pools(school, random, np.ones(len(texts), bool), is_embedded=teacher is None)
        pool = next(pools)
        scores_folder = None if options.output is None else beside(target_path(options.output), "scores")
        score = partial(score_units, run, source, columns, pool_size=len(pool.units), folder=scores_folder)
        if teacher:
            labelled = _with_teacher(options, run, teacher, school, chain([pool], pools), score, random)
        else:
            labelled = _by_names(run, school, pool, score)
        rows = write_rows(options, run, source, texts, labels, labelled)
        if scores_folder:
            remove_folder(scores_folder)
        saved = _save_model(options, run, source, columns, labelled) if options.save_model else None
    figures = {
        "output": options.output,
        "rows": len(texts.unit_of_row),
        "rows_without_text": int((texts.unit_of_row == NO_UNIT).sum()),
        **labelled.figures,
        "model": saved,
        "seconds": time.perf_counter() - started,
    }
    return _result(options, run, figures, rows)


def _max_calls(options: Label) -> int | None:
    return options.max_calls or (URL_CALLS if options.teacher_url else None)


def _dry_run(options: Label, source: Input, teacher: Teacher | None) -> Result:
    limit = _max_calls(options)
    lines = [report.NO_PROMISE]
    if teacher:
        lines = [
            *teacher.description(),
            "",
            f"It is asked until {100 * options.agreement:g}% agreement is proved with "
            f"{100 * options.confidence:g}% "
            f"confidence, {f'and at most {limit:,} times' if limit else 'with no limit on the calls'} "
            "(--max-calls).",
        ]
    rows = "" if source.count is None else f"There are {source.count:,} rows. "
    figures = {"dry_run": True, "rows": source.count, "calls": 0, "max_calls": limit, "description": lines}
    return Result(figures, answer=[*lines, f"{rows}No call was made, and nothing was written."])


def _with_teacher(
    options: Label,
    run: Run,
    teacher: Teacher,
    school: School,
    pools: Iterator[Pool],
    score: Callable[[TrainedStudent], Scores],
    random: np.random.Generator,
) -> Labelled:
    progress, for_rounds = run.progress, school.for_rounds()
    # Two functions can look alike and differ, so theirs are kept only in a place that the user has named.
    is_kept = options.answers or options.output or not isinstance(teacher, FunctionTeacher)
    store = AnswerStore(
        answers_folder(options.answers, options.output) if is_kept else None, teacher.identity()
    )
    store.open()
    answers = TeacherAnswers(school.texts, teacher, store, _max_calls(options), progress)
    if stored := int((answers.stored != NOT_ASKED).sum()):
        progress.notice(f"{stored:,} of these texts have an answer from this teacher in {store.path}.")

    def fit() -> TrainedStudent:
        if not answers.asked:
            raise UsageError("The calls ran out before the teacher gave an answer. Raise --max-calls.")
        if not (answers.given >= 0).any():
            raise UsageError(
                f"None of the teacher's first {answers.asked:,} answers is one of the labels "
                f"{listed(teacher.labels.names, 5)}. Check the labels, and the prompt that --dry-run shows."
            )
        progress.step(f"Fitting the student on {(answers.given >= 0).sum():,} answers")
        return for_rounds.fit(answers.given)

    by_name = partial(name_scores, school, progress=progress)
    student, risk, is_random = teach(
        fit, answers, pools, len(school.labels), by_name, options.agreement, options.confidence
    )
    if not school.plan.cross_validates:
        student, risk = school.fit(answers.given, progress=progress), Risk.unknown()
    scores = score(student)
    proof = Proof(
        answers, scores.classes, scores.sureness, risk, options.agreement, options.confidence, random
    )
    proof.run()
    given = answers.with_stored()
    is_open = given == NOT_ASKED
    return Labelled(
        np.where(is_open, scores.classes, given),
        np.where(is_open, 1 - proof.risk(scores.sureness), 1),
        np.where(is_open, _stage_numbers(student)[scores.stages], len(STAGES)),
        report.teacher_figures(answers, proof, given, options.agreement, options.confidence),
        partial(school.fit, given, is_random, progress),
    )


def _by_names(run: Run, school: School, pool: Pool, score: Callable[[TrainedStudent], Scores]) -> Labelled:
    """Label the pool by self-training. If there are more rows, a student of those labels does the rest."""
    probabilities = self_trained(*embedded(school, pool.units, run.progress))
    given = np.full(len(school.texts), NOT_ASKED)
    given[pool.units] = probabilities.argmax(axis=1)
    student = cache(partial(school.fit, given, None, run.progress))
    classes, scores = given.copy(), np.zeros(len(given))
    answered_by = np.full(len(given), list(STAGES).index("embeddings"))
    if len(others := np.flatnonzero(given == NOT_ASKED)):
        found = score(student())
        classes[others], scores[others] = found.classes[others], 1 / (1 + np.exp(-found.sureness[others]))
        answered_by[others] = _stage_numbers(student())[found.stages[others]]
    scores[pool.units] = probabilities.max(axis=1)
    counts = report.label_counts(school.labels, classes, school.texts.copies)
    never_found = [name for name, each in counts.items() if not each["rows"]]
    figures = {"teacher": None, "agreement": None, "calls": 0, "never_found": never_found, "labels": counts}
    return Labelled(classes, scores, answered_by, figures, student)


def _stage_numbers(student: TrainedStudent) -> Ints:
    return np.array(
        [list(STAGES).index(stage.name) for stage in student.spec.stages] if student.spec else [0]
    )


def _save_model(
    options: Label, run: Run, source: Input, columns: Columns, labelled: Labelled
) -> dict[str, Any] | None:
    """Save a student of all the answers. Without a teacher it has no figures, since no label is known."""
    if (trained := labelled.student().trained) is None:
        run.progress.warn("No model was saved, since all rows have one label and a classifier needs two.")
        return None
    scores = {
        "validation": trained.validation_scores() if options.teacher is not None else None,
        "test": None,
    }
    facts = {
        "language": main_language(sampled_texts(source, columns)),
        "length_classifier": None,
        "columns": TrainingColumns.of(source.schema.names, replace(columns, label="label")).stored(),
        "labelled_by": labelled.figures["teacher"] or "the classes' names",
    }
    run.progress.step("Saving the model")
    with locked(target := target_path(str(options.save_model))):
        ModelOutput(target, word_counter(), facts).write(trained, scores, options.overwrite)
    return {"output": str(target), "validation": scores["validation"]}


def _result(options: Label, run: Run, figures: dict[str, Any], rows: Any) -> Result:
    has_teacher = options.teacher is not None
    for warning in report.teacher_warnings(figures) if has_teacher else [report.NO_PROMISE]:
        run.progress.warn(warning)
    summary = report.teacher_lines(figures) if has_teacher else []
    if figures["rows_without_text"]:
        summary.append(
            f"{figures['rows_without_text']:,} rows have no text. They have no label, and no figure counts "
            "them"
        )
    if model := figures["model"]:
        summary.append(f"Wrote the student to {options.save_model}")
        if model["validation"]:
            summary.append(
                f"  Its agreement with the teacher on random rows: {format_scores(model['validation'])}"
            )
    if rows is not None:  # this caller gets no summary, so the figures go with a data frame
        for line in summary:
            run.progress.notice(line)
        if hasattr(rows, "attrs"):
            rows.attrs["lengthwise.label"] = figures
    summary.append(f"Wrote {figures['rows']:,} rows to {options.output} ({figures['seconds']:,.0f} s)")
    return Result(figures, table=report.label_table(figures["labels"]), summary=summary, rows=rows)
