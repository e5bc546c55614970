"""Training the embeddings stage: choosing the rows that it can afford, and embedding each of them once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from lengthwise.actors import Forward, Step, arrow
from lengthwise.actors.labelled_rows import VALIDATION
from lengthwise.classification.batch import TextBatch
from lengthwise.classification.context import TrainingContext
from lengthwise.classification.routing import Router, affordable_threshold
from lengthwise.classification.stages.base import EVERY_ROW, Candidate, StageFit, StageOutput
from lengthwise.classification.stages.embeddings.encoder_files import EncoderFiles, pretrained_encoder
from lengthwise.classification.stages.embeddings.head import LogisticHead
from lengthwise.classification.stages.embeddings.inputs import EmbeddingInputs
from lengthwise.classification.stages.embeddings.references import MAX_REFERENCES, References
from lengthwise.classification.stages.embeddings.stage import EmbeddingsStage
from lengthwise.classification.task import Floats
from lengthwise.core.arrays import Mask
from lengthwise.core.columns import Columns
from lengthwise.linear.model import FOLDS

MAX_ROWS, MAX_TOKENS = 50_000, 2_000_000  # limits on what is embedded; a head gains little from more
PILOT_TOKENS = 250_000  # as a later stage with over twice this many tokens, it is tried on this many first

_SURE_MARGIN = 7.0  # odds of 1,100 to 1. Few unfamiliar rows get more, so those that do are not embedded.
_MIN_ROWS_PER_CLASS = 10  # embedded regardless of the limits, so that the head sees rare classes


def fit(context: TrainingContext) -> StageFit:
    name = context.plan.choices.embedding_model
    context.progress.step("Loading the embedding model")
    rows = _Rows(context, replace(pretrained_encoder(name), memory=context.plan.embedding_memory))
    drawn = rows.drawn(MAX_TOKENS)
    tokens = rows.tokens[drawn | rows.class_minimum].sum()
    if context.held_out is not None and not context.plan.choices.rejects and tokens > 2 * PILOT_TOKENS:
        pilot, _ = rows.candidate(rows.drawn(PILOT_TOKENS), "Trying embeddings on some rows")
        if not Router(context.task, context.objective, context.sample).could_help(context.held_out, pilot):
            return StageFit(
                [], {"embedded_rows": len(pilot.rows)}, [f"Tried embeddings on {len(pilot.rows):,} rows"]
            )
    candidate, penalty = rows.candidate(drawn, "Embedding the rows")
    figures = {"embedded_rows": len(candidate.rows), "embeddings_penalty": penalty}
    # A later stage won't read all of these rows. Its truncated ones are counted when the model is evaluated.
    if not context.earlier and (cut := int(candidate.output.cut.sum())):
        context.progress.warn(f"{cut:,} of {len(candidate.rows):,} rows are {candidate.stage.cut_note()}")
        figures["rows_cut"] = cut
    summary = [f"Fitted a head on the embeddings of {len(candidate.rows):,} rows"]
    return StageFit([candidate], figures, summary, fold_stages=rows.fold_stages)


@dataclass
class _Rows:
    """Chooses and embeds rows of the sample, and caches the embeddings. Arrays are by sample index."""

    context: TrainingContext
    encoder: EncoderFiles
    fold_stages: list[EmbeddingsStage] = field(default_factory=list)  # of the last candidate
    _embedded: list[pa.Table] = field(default_factory=list)

    def __post_init__(self) -> None:
        sample = self.context.sample
        inputs = self.encoder.inputs
        texts_per_row = self.context.rows.texts_per_row
        is_validation = sample.parts == VALIDATION
        self.validation = sample.at_most(MAX_ROWS // 2, is_validation)
        self.training = sample.at_most(MAX_ROWS - int(self.validation.sum()), ~is_validation)
        self.class_minimum = np.zeros(len(sample), bool)
        for has_label in self.context.task.flags(sample.y_true).T:
            self.class_minimum |= sample.at_most(_MIN_ROWS_PER_CLASS, has_label & sample.is_train)
        measured = self.validation | self.training | self.class_minimum
        self.lengths = self.context.lengths(inputs.tokenizer, measured)
        self.max_tokens = texts_per_row * inputs.tokenizer.limit
        self.tokens = np.minimum(self.lengths + inputs.added_tokens(texts_per_row), self.max_tokens)

    def drawn(self, tokens: int) -> Mask:
        """Draw random rows with `tokens` tokens in all. Validation rows come first, and may take half."""
        validation = self._first_of(self.validation, tokens // 2)
        return validation | self._first_of(self.training, tokens - self.tokens[validation].sum())

    def _first_of(self, among: Mask, tokens: int) -> Mask:
        in_order = self.tokens[among][np.argsort(self.context.sample.keys[among], kind="stable")]
        return self.context.sample.at_most(int((np.cumsum(in_order) <= tokens).sum()), among)

    def candidate(self, drawn: Mask, progress_label: str) -> tuple[Candidate, float]:
        """Fit a head on these rows, and return it as a candidate with its L2 penalty."""
        context = self.context
        sample = self.context.sample
        table = self._embeddings(drawn | self.class_minimum, progress_label)
        indices = table["index"].to_numpy()
        features = arrow.matrix(table["features"])
        is_train = sample.is_train[indices]
        train_indices = indices[is_train]
        # Tuned thresholds handle class imbalance as well, so class weights are used only on request.
        is_balanced = context.plan.choices.class_weight == "balanced"
        weights = sample.weights[train_indices]
        if is_balanced and (class_weights := context.objective.class_weights) is not None:
            weights = weights * _mean_weights(context.task.flags(sample.y_true[train_indices]), class_weights)
        regression = LogisticHead.of(
            context.task, context.objective, features[is_train], sample.y_true[train_indices], weights
        )
        heads, held_out_logits, penalty = regression.cross_fit(sample.folds[train_indices], context.progress)
        stage = EmbeddingsStage(encoder=self.encoder, head=heads[None])
        self.fold_stages = [replace(stage, head=heads.get(fold, stage.head)) for fold in range(FOLDS)]
        logits = stage.logits_of_features(features)
        logits[is_train] = held_out_logits

        eval_mask = sample.eval_mask & drawn
        output = StageOutput(logits, table["tokens"].to_numpy(), table["cut"].to_numpy())
        limit = self._limit(eval_mask)
        candidate = Candidate(stage, indices, output, eval_mask, limit, self.lengths, is_balanced)
        if context.plan.choices.rejects:
            candidate = self._with_references(candidate, stage, features)
        return candidate, penalty

    def _with_references(self, candidate: Candidate, stage: EmbeddingsStage, features: Floats) -> Candidate:
        """Keep the embeddings of some in-scope rows, and compare each row with those of other groups."""
        sample = self.context.sample
        usable = np.isin(np.arange(len(sample)), candidate.rows) & sample.is_train
        if (out_of_scope := self.context.out_of_scope_class) is not None:
            usable &= sample.y_true != out_of_scope
        kept = (sample.at_most(MAX_REFERENCES, usable) | (usable & self.class_minimum))[candidate.rows]
        references, groups = References.of(features[kept]), sample.groups[candidate.rows]
        return replace(
            candidate,
            stage=replace(stage, references=references),
            output=replace(
                candidate.output, similarity=references.similarity(features, (groups, groups[kept]))
            ),
            min_threshold=min(_SURE_MARGIN, candidate.limit),
        )

    def _limit(self, eval_mask: Mask) -> float:
        """Return the highest routing threshold that the budget allows."""
        before = self.context.held_out
        budget = self.context.plan.choices.budget
        if before is None or budget is None or budget == 1 or not eval_mask.any():
            return EVERY_ROW
        # Prefixes are paid for, but are no part of the texts that the budget is a share of.
        lengths = self.lengths[eval_mask] + self.encoder.inputs.added_tokens(self.context.rows.texts_per_row)
        share = budget * self.lengths[eval_mask].sum() / lengths.sum()
        margins = self.context.task.margins(before.logits[eval_mask])
        return affordable_threshold(margins, lengths, self.max_tokens, share)

    def _embeddings(self, wanted: Mask, progress_label: str) -> pa.Table:
        """Embed the wanted rows that aren't embedded yet. Return all so far, in the sample's order."""
        context = self.context
        missing = wanted.copy()
        for table in self._embedded:
            missing[table["index"].to_numpy()] = False
        if count := int(missing.sum()):
            context.progress.step(progress_label, count)
            build = partial(_Embed, self.encoder.inputs, context.rows.columns)
            step = Step(build, networks={EmbeddingsStage.name: partial(self.encoder.forward, context.half)})
            for table in context.sample.select(missing, context.engine).map([step], count).tables():
                self._embedded.append(table)
                context.progress.advance(len(table))
        return pa.concat_tables(self._embedded).sort_by("index")


def _mean_weights(flags: Mask, class_weights: Floats) -> Floats:
    """Return each row's weight: the mean class weight of its labels, or 1 if it has none."""
    labels = flags.sum(axis=1)
    return np.where(labels, flags @ class_weights / np.maximum(labels, 1), 1)


@dataclass(frozen=True)
class _Embed:
    inputs: EmbeddingInputs
    columns: Columns
    networks: Mapping[str, Forward]

    def __call__(self, table: pa.Table) -> pa.Table:
        texts, pairs = TextBatch.of(table, self.columns).texts
        features, tokens, cut = self.inputs.features(texts, pairs, self.networks[EmbeddingsStage.name])
        columns = {"features": arrow.rows_of(features), "tokens": tokens, "cut": cut}
        return pa.table({"index": table["index"], **columns})
