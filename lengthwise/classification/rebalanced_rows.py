"""Training on the output of `rebalance`: using its weights, and keeping its edits from leaking labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from lengthwise.actors import Transform, arrow
from lengthwise.actors.labelled_rows import LINEAR_WEIGHT
from lengthwise.classification.rows import LabelledRows
from lengthwise.core.columns import GENERATED, edit_columns, listed
from lengthwise.core.errors import UsageError
from lengthwise.core.progress import Progress
from lengthwise.engines.base import Rows
from lengthwise.jobs.run import Input, LabelledInput, Run
from lengthwise.jobs.split import Holdout, source_column
from lengthwise.length_bias.lengths.matching import weights_against_length
from lengthwise.length_bias.remedies.remedy import UNEDITED, WEIGHTED
from lengthwise.length_bias.steps.rebalancing import LENGTH_WEIGHT, SOURCE_HASH

_FILLED = "^(lengthened|shortened)"  # the edits of `mlm`
_FILLED_COLUMNS = pa.schema({"filled_source_row": pa.null(), "filled_edit": pa.string()})


def gather_for_training(
    run: Run, sources: Sequence[LabelledInput | None], holdout: Holdout, skips_unlabelled: bool = False
) -> LabelledRows:
    """Gather the rows for `train` or a comparison. A run begun by an earlier release keeps its split."""
    training, *others = sources
    if training is not None and not holdout.old_split:
        training = _with_remedy_columns(training, run.progress)
    rows = LabelledRows.gather([training, *others], holdout, run.engine, run.progress, None, skips_unlabelled)
    if rows.rebalanced and not (
        rows.has_numbers or rows.has_weights or rows.has_validation_file or rows.is_multi_label
    ):
        return replace(rows, sample_weights=weights_against_length)
    return rows


def _with_remedy_columns(source: LabelledInput, progress: Progress) -> LabelledInput:
    """Apply the weights and groups that `rebalance` wrote, in addition to the user's own."""
    names = source.input.schema.names
    prefixes = sorted(name.removesuffix("edit") for name in edit_columns(names))
    written = [name for prefix in prefixes if (name := _remedy_weights(source.input, prefix))]
    for prefix in prefixes:
        if prefix + LINEAR_WEIGHT in names and prefix + LINEAR_WEIGHT != source.weights:
            source = replace(source, linear_weights=prefix + LINEAR_WEIGHT)
        if _has_fills_beside_originals(source.input, prefix):
            source = _mapped(source, partial(_with_fills_as_generated, prefix + "edit"), _FILLED_COLUMNS)
        if (hashes := prefix + SOURCE_HASH) in names:
            # The split reads one column of groups and one of sources, and a hash may stand in for either.
            if source.group is None:
                source = replace(source, group=hashes)
            else:
                source = _mapped(source, partial(_with_hashes_as_sources, hashes))
    if not (unnamed := [name for name in written if name != source.weights]):
        return source
    progress.notice(f"The rows are weighted by {listed(unnamed)}, which `rebalance` wrote.")
    weights = unnamed if source.weights is None else [source.weights, *unnamed]
    return replace(_mapped(source, partial(_with_product, weights)), weights=weights[0])


@dataclass(frozen=True)
class _MappedInput(Input):
    before: Input
    transform: Transform

    def rows(self) -> Rows:
        return self.before.rows().map_batches(self.transform)


def _mapped(source: LabelledInput, transform: Transform, added: Sequence[pa.Field] = ()) -> LabelledInput:
    before = source.input
    schema = pa.schema([*before.schema, *added])
    return replace(
        source, input=_MappedInput(before.given, schema, before.content, before.engine, before, transform)
    )


def _remedy_weights(source: Input, prefix: str) -> str | None:
    """Return the weight column that `reweight` wrote, if any. A `weight` beside other edits is the user's."""
    names, weight = source.schema.names, prefix + "weight"
    if prefix + LENGTH_WEIGHT in names:
        return prefix + LENGTH_WEIGHT
    if weight not in names:
        return None
    edits = {edit for table in _edits(source, prefix) for edit in pc.unique(table["edit"]).to_pylist()}
    # Earlier releases gave weighted rows no edit, and only the order of the columns tells their weights.
    is_older_output = edits == {UNEDITED} and (prefix + "edit", weight) in pairwise(names)
    return weight if WEIGHTED in edits or is_older_output else None


def _has_fills_beside_originals(source: Input, prefix: str) -> bool:
    """Return whether any row that `mlm` edited has its original in the input too."""
    if source.corpus is None or not (tables := list(_edits(source, prefix))):
        return False
    table = pa.concat_tables(tables)
    is_filled = _is_filled(table["edit"])
    filled, originals = (table["source"].filter(kind) for kind in (is_filled, pc.invert(is_filled)))
    return bool(pc.any(pc.is_in(filled, originals.combine_chunks())).as_py())


def _edits(source: Input, prefix: str) -> Iterator[pa.Table]:
    """Read every row's source and edit, since the rows may have been sorted or shuffled."""
    return iter(source.rows().map_batches(partial(_source_and_edit, prefix)).tables())


def _source_and_edit(prefix: str, table: pa.Table) -> pa.Table:
    sources, edits = (arrow.label_names(table[prefix + name]) for name in ("source_row", "edit"))
    return pa.table({"source": sources, "edit": edits})


def _is_filled(edits: pa.ChunkedArray) -> pa.Array:
    return pc.match_substring_regex(arrow.label_names(edits), _FILLED)


def _with_fills_as_generated(edits: str, table: pa.Table) -> pa.Table:
    """Mark the rows that `mlm` edited as generated, so that no model is evaluated on them.

    `mlm` edits each class differently, so the edit gives the label away.
    """
    marks = pc.if_else(_is_filled(table[edits]), GENERATED, "")
    return arrow.with_fields(table, _FILLED_COLUMNS, [[None] * len(table), marks.to_pylist()])


def _with_hashes_as_sources(hashes: str, table: pa.Table) -> pa.Table:
    name = str(source_column(table.column_names))
    return table.set_column(table.column_names.index(name), name, table[hashes])


def _with_product(weights: Sequence[str], table: pa.Table) -> pa.Table:
    try:
        product = reduce(pc.multiply, (table[name].cast(pa.float64()) for name in weights))
    except pa.ArrowException:
        raise UsageError(f"Every row needs a number of 0 or more in {listed(weights)}.") from None
    return table.set_column(table.column_names.index(weights[0]), weights[0], product)
