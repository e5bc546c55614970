"""`train-generator`: teaching a language model to write from a label and keywords."""

import time
from functools import partial

from lengthwise.actors import Step
from lengthwise.actors.generating import ToExamples, take_keywords
from lengthwise.core.columns import Columns
from lengthwise.core.commands import TrainGenerator
from lengthwise.core.errors import UsageError
from lengthwise.core.generator_settings import KEYWORD_SHARE, GeneratorSettings
from lengthwise.core.locations import copy_folder
from lengthwise.corpus.workspace import target_path
from lengthwise.jobs.fine_tuning import (
    encoded_rows,
    finish_model_folder,
    model_draft,
    train_network,
    training_figures,
)
from lengthwise.jobs.labelled import LabelledRows
from lengthwise.jobs.misfit import check_training
from lengthwise.jobs.run import Run
from lengthwise.jobs.shorten import chosen_recipe, scoring_steps
from lengthwise.methods.generating.prompts import Prompter, PromptFormat
from lengthwise.methods.model_files import from_pretrained, read_config, weights_fingerprint
from lengthwise.methods.recipe import Recipe
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.reports.result import Result


def run(options: TrainGenerator, run: Run) -> Result:
    from lengthwise.methods.generating.language_model import LanguageModel  # not before: it loads torch

    settings, saved = (
        GeneratorSettings.chosen(options.paper, **options.given(GeneratorSettings)),
        options.shortener,
    )
    sources = run.labelled("data", "validation", split="train")
    run.progress.step("Loading the model")
    prompter = _prompter(settings.model)
    keep = KEYWORD_SHARE if options.keep is None and saved is None else options.keep
    paper = options.paper and (saved is None or isinstance(saved, str))  # a `Shortener` is taken as it is
    recipe = chosen_recipe(saved, keep, model=options.scorer_model, paper=paper)
    check_training(run, sources[0], recipe, None)
    rows = LabelledRows.gather(sources, settings.validation_share, run.progress)

    started = time.perf_counter()
    rows.check_labels()
    if prompter.frame_length(rows.labels) >= min(settings.max_length, prompter.tokenizer.limit) // 2:
        raise UsageError("The longest label leaves no room for keywords. Raise --max-length.")
    load = partial(LanguageModel.pretrained, settings.model, prompter.tokenizer, half=settings.half)
    identity = {
        "settings": settings.identity() | {"weights": weights_fingerprint(settings.model)},
        "shortener": recipe.identity(),
        "fingerprint": rows.fingerprint,
    }
    target, examples = target_path(options.output), Step.ready(ToExamples(prompter, settings))
    with model_draft(run, target, "generator", identity) as (workspace, draft):
        encoded, fitted = encoded_rows(
            run, rows, recipe, lambda own: [*keyword_steps(own, rows.columns), examples]
        )
        weights, history = train_network(run, workspace, encoded, rows.rows, rows.labels, settings, load)
        run.progress.step("Saving the model")
        copy_folder(weights, draft)
        record = {"prompt": prompter.format.stored(), "history": history}
        finish_model_folder(draft, "generator", rows, settings, prompter.tokenizer.limit, fitted, record)
    result = training_figures(target, rows, history)
    summary = [
        f"Trained on {result['rows']['training']:,} rows: {result['steps']:,} steps in "
        f"{result['training_seconds']:.0f} s, {result['tokens_per_second']:,.0f} tokens a second"
    ]
    if judged := result["validation"]:
        summary.append(f"Validation perplexity: {judged['perplexity']:.1f} on {judged['rows']:,} rows")
    summary.append(f"Wrote the generator to {options.output}. Try it with `lengthwise generate`.")
    return Result(result | {"seconds": time.perf_counter() - started}, summary=summary)


def keyword_steps(recipe: Recipe, columns: Columns) -> list[Step]:
    if columns.pair is not None:
        raise UsageError("A generator writes single texts, not pairs. Name one with --text-column.")
    return [*scoring_steps(recipe, columns), Step.ready(partial(take_keywords, recipe, columns))]


def _prompter(model: str) -> Prompter:
    heads = read_config(model).get("architectures") or ["ForCausalLM"]
    end_id = from_pretrained("AutoTokenizer", model).eos_token_id
    if end_id is None or not any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in heads):
        raise UsageError(
            f"{model!r} is not a causal language model. Give --model one such as "
            "openai-community/gpt2. The model that picks the keywords is --scorer-model."
        )
    return Prompter(Tokenizer.load(model), PromptFormat(end_id))
