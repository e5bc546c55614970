"""`train-generator`: teaching a language model to write from a label and keywords."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from lengthwise.actors import Step
from lengthwise.actors.generation.generating import ToExamples, take_keywords
from lengthwise.core.columns import Columns
from lengthwise.core.commands import TrainGenerator
from lengthwise.core.errors import UsageError
from lengthwise.core.generator_settings import PROMPT_SHARES, GeneratorSettings, Prompts
from lengthwise.core.locations import copy_folder
from lengthwise.corpus.workspace import target_path
from lengthwise.jobs.common.fine_tuning import (
    encoded_rows,
    finish_model_folder,
    model_draft,
    train_network,
    training_figures,
)
from lengthwise.jobs.common.labelled import LabelledRows
from lengthwise.jobs.common.misfit import check_generator, check_training
from lengthwise.jobs.common.run import Run
from lengthwise.jobs.shorten import chosen_recipe, scoring_steps
from lengthwise.methods.generating.prompts import Prompter, PromptFormat
from lengthwise.methods.model_files import from_pretrained, read_config, weights_fingerprint
from lengthwise.methods.shortener_spec import ShortenerSpec
from lengthwise.methods.tokenizer import Tokenizer
from lengthwise.reports.result import Result


def run(options: TrainGenerator, run: Run) -> Result:
    settings = GeneratorSettings.chosen(options.paper, **options.given(GeneratorSettings))
    sources = run.labelled("data", "validation", split="train")
    run.progress.step("Loading the model")
    untrained = Untrained.prepare(
        settings, options.prompts, options.scorer_model, options.shortener, options.keep, options.paper
    )
    check_training(run, sources[0], untrained.recipe, None)
    if sources[0]:
        check_generator(run, sources[0], settings.model, untrained.prompter.tokenizer, "--model")
    rows = LabelledRows.gather(sources, settings.validation_share, run.progress)

    started, target = time.perf_counter(), target_path(options.output)
    rows.check_labels()
    history = untrained.train(run, rows, target)
    result = training_figures(target, rows, history)
    summary = [
        f"Trained on {result['rows']['training']:,} rows: {result['steps']:,} steps in "
        f"{result['training_seconds']:.0f} s, {result['tokens_per_second']:,.0f} tokens a second"
    ]
    if judged := result["validation"]:
        summary.append(f"Validation perplexity: {judged['perplexity']:.1f} on {judged['rows']:,} rows")
    summary.append(f"Wrote the generator to {options.output}. Try it with `lengthwise generate`.")
    return Result(result | {"seconds": time.perf_counter() - started}, summary=summary)


@dataclass(frozen=True)
class Untrained:
    """The language model and the shortener that picks its keywords, fetched and checked."""

    settings: GeneratorSettings
    prompter: Prompter
    recipe: ShortenerSpec

    @classmethod
    def prepare(
        cls,
        settings: GeneratorSettings,
        prompts: Prompts,
        scorer: str | None,
        saved: Any = None,
        keep: float | None = None,
        paper: bool = False,
        option: str = "--model",
    ) -> Self:
        prompter, method = _prompter(settings.model, option), "evidence" if prompts == "evidence" else None
        if saved is None:
            keep = keep or PROMPT_SHARES[prompts]
            scorer = scorer or (method and settings.model)  # evidence only counts its tokens
        paper = paper and (saved is None or isinstance(saved, str))  # a `Shortener` is taken as it is
        return cls(settings, prompter, chosen_recipe(saved, keep, method=method, model=scorer, paper=paper))

    def identity(self) -> dict[str, Any]:
        return {
            "settings": self.settings.identity() | {"weights": weights_fingerprint(self.settings.model)},
            "shortener": self.recipe.identity(),
        }

    def train(self, run: Run, rows: LabelledRows, target: Path) -> dict[str, Any]:
        """Writes the generator's folder, and gives the history."""
        from lengthwise.methods.generating.language_model import LanguageModel  # not before: it loads torch

        settings, prompter = self.settings, self.prompter
        if prompter.frame_length(rows.labels) >= min(settings.max_length, prompter.tokenizer.limit) // 2:
            raise UsageError("The longest label leaves no room for keywords. Raise --max-length.")
        load = partial(LanguageModel.pretrained, settings.model, prompter.tokenizer, half=settings.half)
        identity, examples = (
            self.identity() | {"fingerprint": rows.fingerprint},
            ToExamples(prompter, settings),
        )
        with model_draft(run, target, "generator", identity) as (workspace, draft):
            encoded, fitted = encoded_rows(
                run, rows, self.recipe, lambda own: [*keyword_steps(own, rows.columns), Step.ready(examples)]
            )
            weights, history = train_network(run, workspace, encoded, rows.rows, rows.labels, settings, load)
            run.progress.step("Saving the model")
            copy_folder(weights, draft)
            record: dict[str, Any] = {"prompt": prompter.format.stored(), "history": history}
            finish_model_folder(draft, "generator", rows, settings, prompter.tokenizer.limit, fitted, record)
        return history


def refuse_pairs(columns: Columns) -> None:
    if columns.pair is not None:
        raise UsageError("A generator writes single texts, not pairs. Name one with --text-column.")


def keyword_steps(recipe: ShortenerSpec, columns: Columns) -> list[Step]:
    refuse_pairs(columns)
    return [*scoring_steps(recipe, columns), Step.ready(partial(take_keywords, recipe, columns))]


def _prompter(model: str, option: str) -> Prompter:
    heads = read_config(model).get("architectures") or ["ForCausalLM"]
    end_id = from_pretrained("AutoTokenizer", model).eos_token_id
    if end_id is None or not any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in heads):
        raise UsageError(
            f"{model!r} is not a causal language model. Give {option} one such as "
            "openai-community/gpt2. The model that picks the keywords is --scorer-model."
        )
    return Prompter(Tokenizer.load(model), PromptFormat(end_id))
