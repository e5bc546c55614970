"""Replacing English default models with multilingual ones when they can't read a job's texts.

The choice is made on a sample that depends only on the input, so a repeated run makes the same choice.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from lengthwise.classification.commands import CheckLabels, Evaluate, Train
from lengthwise.classification.settings import ClassifierSettings
from lengthwise.compare.commands import CompareLayers, CompareRemedies, CompareShortening
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import SILENT
from lengthwise.core.settings import BERT_BASE
from lengthwise.core.stored import RECORD_FILE
from lengthwise.corpus.memory import open_table
from lengthwise.corpus.reader import Corpus
from lengthwise.corpus.sampling import sample_column
from lengthwise.engines.base import is_ray_dataset
from lengthwise.generation.commands import EvaluateGenerated, TrainGenerator
from lengthwise.generation.settings import AugmentSettings
from lengthwise.jobs.run import Run
from lengthwise.labelling.commands import Label
from lengthwise.length_bias.commands import Audit, Rebalance, Skew
from lengthwise.networks.language_mismatch import multilingual_model, overall_mismatch
from lengthwise.networks.model_files import find_file
from lengthwise.networks.settings import TrainingOptions
from lengthwise.networks.tokenizer import Tokenizer
from lengthwise.shortening.commands import Shorten
from lengthwise.shortening.settings import METHODS
from lengthwise.text.language_id import TEXTS_READ, may_be_foreign


@dataclass(frozen=True)
class _ModelOption:
    """An option that names a model, and what the job uses that model for."""

    name: str
    counts_only: bool = False  # whether it is only used to count tokens
    method: str | None = None  # the shortening method, if the model is its scorer


def with_fitting_models(run: Run) -> Any:
    """Return the command's options, with multilingual models in place of unsuitable defaults.

    A model that the user named is never replaced.
    """
    options = run.options
    if getattr(options, "paper", False):
        return options
    defaults = [option for option in _model_options(options) if option.name not in options.model_fields_set]
    if not defaults or not may_be_foreign(texts := _sampled_texts(run)):
        return options
    mismatch = overall_mismatch(Tokenizer.load(BERT_BASE), texts)
    chosen = {
        option.name: multilingual_model(option.method)
        for option in defaults
        if mismatch.matters(option.counts_only)
    }
    if chosen and isinstance(options, AugmentSettings) and find_file(options.generator, RECORD_FILE):
        chosen.pop("scorer_model", None)  # a trained generator carries its scorer
    if not chosen:
        return options
    flags = " ".join(f"--{name.replace('_', '-')} {model}" for name, model in chosen.items())
    run.progress.notice(f"Many of these texts are not in English, so this runs with {flags}")
    return options.model_copy(update=chosen)


def _model_options(options: Any) -> list[_ModelOption]:
    """Return the model options that this call uses."""
    in_use = _models_of_stages(options)
    match options:
        case Shorten(shortener=None):
            in_use.append(_scorer_option("model", options.method))
        case Train(shortener=None) if options.shorten not in (None, "evidence"):
            in_use.append(_scorer_option("scorer_model", options.shorten))
        case Rebalance(method="mlm"):
            if options.model is None:  # otherwise --model fills the masks
                in_use.append(_ModelOption("fill_model"))
        case Audit() | Skew() | Rebalance():
            in_use.append(_ModelOption("model", counts_only=True))
        case Evaluate() if options.prediction_column is not None:
            in_use.append(_ModelOption("model", counts_only=True))
        case EvaluateGenerated(bertscore=True):
            in_use.append(_ModelOption("model"))
        case (
            TrainGenerator(shortener=None, prompts="keywords")
            | AugmentSettings(prompts="keywords")
            | CompareLayers()
        ):
            in_use.append(_ModelOption("scorer_model"))
        case CompareShortening():
            in_use.append(_ModelOption("scorer_model"))
            if any(method.startswith("similarity") for method in options.methods):
                in_use.append(_scorer_option("sentence_model", "similarity"))
        case CompareRemedies() if "mlm" in options.methods:
            in_use.append(_ModelOption("fill_model"))
    return in_use


def _models_of_stages(options: Any) -> list[_ModelOption]:
    """Return the model options that the classifier's stages use.

    A preset or an already trained classifier determines the model, so `model` is then left out.
    """
    if not isinstance(options, TrainingOptions | CheckLabels | Label):
        return []
    from lengthwise.classification.stages import stage_class  # other commands start sooner without it

    chosen = {name: getattr(options, name, None) for name in ("linear", "stages")}
    if isinstance(options, Train):
        chosen["cascade"] = options.cascade
    used = {stage_class(name).model_option for name in ClassifierSettings.of(**chosen).stage_names}
    if getattr(options, "preset", None) or getattr(options, "classifier", None):
        used.discard("model")
    known = [_ModelOption("model"), _ModelOption("embedding_model", method="similarity")]
    return [option for option in known if option.name in used]


def _scorer_option(option: str, method: str) -> _ModelOption:
    return _ModelOption(option, not METHODS[method].needs_weights, method)


def _sampled_texts(run: Run) -> list[str | None]:
    """Return a sample of the input's texts, or none if it can't be read. The job reports that error."""
    options, named = run.options, run.named
    if options.data is None:
        return [getattr(options, "text", None)]
    if isinstance(options, EvaluateGenerated):
        named = replace(named, text=options.generated_column or "generated_text")
    with suppress(UsageError):
        corpus: Corpus | None
        if is_ray_dataset(options.data):  # take the first rows, since later ones would have to be computed
            corpus = open_table(options.data.take(min(TEXTS_READ, options.limit or TEXTS_READ)))
        else:
            corpus = run.peek(_default_split(options)).corpus
        assert corpus is not None
        columns = named.completed(corpus, SILENT).any_texts_in(corpus.schema)
        return sample_column(corpus, columns.text, TEXTS_READ)
    return []


def _default_split(options: Any) -> str | None:
    """Return the dataset split that the job will ask for, so that it can reuse the opened input."""
    if isinstance(options, Evaluate):
        return "test"
    return "train" if isinstance(options, TrainingOptions | TrainGenerator | CheckLabels) else None
