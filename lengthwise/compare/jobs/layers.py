"""`compare layers`: a fixed classifier's accuracy on text filtered by each layer's attention."""

from collections import Counter
from functools import partial
from typing import Any

from lengthwise.actors import Step
from lengthwise.actors.labelled_rows import SPLIT_GROUP, TEST
from lengthwise.classification.context import TrainingPlan
from lengthwise.classification.evaluation.metrics import design_effect_of
from lengthwise.classification.jobs.train import PARTS, chosen_stages, tokenizer_for
from lengthwise.classification.rebalanced_rows import gather_for_training
from lengthwise.classification.rows import LabelledRows
from lengthwise.classification.settings import ClassifierSettings
from lengthwise.classification.spec import ClassifierSpec
from lengthwise.classification.training_output import ModelOutput, train_to_folder
from lengthwise.compare.commands import CompareLayers
from lengthwise.compare.folder import comparison_folder, comparison_holdout
from lengthwise.compare.layer_trial import LayerTrial
from lengthwise.compare.reports.layers import layers_page
from lengthwise.compare.variant_runs import in_key_order
from lengthwise.core.errors import UsageError
from lengthwise.core.intervals import wilson_interval
from lengthwise.core.progress import SILENT
from lengthwise.core.stored import RECORD_FILE
from lengthwise.jobs.run import Run
from lengthwise.networks.model_files import from_pretrained
from lengthwise.reports.result import Result
from lengthwise.shortening.language_check import check_training
from lengthwise.shortening.settings import ShortenSettings
from lengthwise.shortening.spec import ShortenerSpec

_BATCH_ROWS = 32  # small, since each row takes a whole forward pass and a dozen classifications


def run(options: CompareLayers, run: Run) -> Result:
    sources = run.labelled(*PARTS, split="train")
    progress = run.progress
    keep_rates = list(dict.fromkeys(options.keep))
    given = {
        "model": options.scorer_model,
        "paper": options.paper,
        "half": options.half,
        "seed": options.seed,
    }
    settings, *_ = [ShortenSettings.of(keep=keep, **given) for keep in keep_rates]
    progress.step("Loading the models")
    layers = from_pretrained("AutoConfig", settings.model).num_hidden_layers
    shortener = ShortenerSpec.prepare(settings.changed(layer=layers))
    check_training(run, sources[0], shortener, None)
    plan = TrainingPlan(options.train_settings(), chosen_stages(options, ClassifierSettings()))
    holdout = comparison_holdout(run, plan.settings)
    if options.classifier is not None:
        fixed = ClassifierSpec.load(options.classifier, True, options.label_map)
        fixed.require_classes("compare layers")
        rows = LabelledRows.gather([None, None, sources[TEST] or sources[0]], holdout, run.engine, progress)
        identity = fixed.identity()
    elif sources[TEST] is None:
        raise UsageError("Give --test FILE to evaluate on, or a trained --classifier to evaluate on IN.")
    else:
        identity = plan.prepare()["settings"]
        rows = gather_for_training(run, sources, holdout)
    if not rows.rows["test"]:
        raise UsageError("Every test row is a training row too. Give --test rows that IN does not have.")

    job = {"comparison": "layers", "classifier": identity, "fingerprint": rows.fingerprint}
    with comparison_folder(run, job) as folder:
        if options.classifier is None:
            if not (folder.classifier / RECORD_FILE).exists():
                output = ModelOutput(folder.classifier, tokenizer_for(plan), {})
                train_to_folder(run, plan, rows, output, plan.prepare())
            fixed = ClassifierSpec.load(str(folder.classifier))
        labels = fixed.task.labels.spelled_like(
            set(rows.counts[TEST]), progress if options.classifier else SILENT
        )
        total = rows.rows["test"]
        step = Step(partial(LayerTrial, shortener, keep_rates, fixed, labels, rows.columns), has_model=True)
        progress.step("Filtering by each layer", total)
        correct: Counter[tuple[str, float]] = Counter()
        for entry in rows.part(TEST).map([step], total, _BATCH_ROWS).tallies(progress):
            correct[entry["filter"], entry["keep"]] += entry["right"]

        design_effect = design_effect_of(in_key_order(rows.part(TEST))[SPLIT_GROUP].to_numpy())

        def accuracy_entry(name: str, keep: float) -> dict[str, Any]:
            count = correct[name, keep]
            return {
                "keep": keep,
                "accuracy": count / total,
                "accuracy_interval": wilson_interval(count, total, design_effect),
            }

        results = {
            "comparison": "layers",
            "classifier": fixed.name,
            "scorer_model": settings.model,
            "paper": settings.paper,
            "rows": rows.rows,
            "whole": accuracy_entry("whole", 1.0),
            "random": [accuracy_entry("random", keep) for keep in keep_rates],
            "layers": [
                {"layer": n} | accuracy_entry(str(n), keep)
                for keep in keep_rates
                for n in range(1, layers + 1)
            ],
        }
        return folder.publish(results, layers_page(results))
