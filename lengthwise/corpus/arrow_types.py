"""Arrow's types: the plain ones that steps work on, those of JSON values, and the way back to JSON."""

import base64
import json
from collections.abc import Iterator, Sequence
from datetime import date, time
from functools import reduce
from itertools import chain
from typing import Any

import pyarrow as pa

# For values that no one Arrow type holds, such as numbers mixed with strings. They travel as JSON text.
MIXED = pa.json_()

_SCALARS = {str: pa.string(), bool: pa.bool_(), float: pa.float64(), type(None): pa.null()}
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def holds_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return holds_text(kind.value_type)
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the type without views or run-end encoding at any depth, which Arrow can't take or filter."""
    if pa.types.is_run_end_encoded(kind):
        return plain_type(kind.value_type)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, plain_type(kind.value_type), kind.ordered)
    members = [kind.field(at) for at in range(kind.num_fields)]
    plain = [member.with_type(plain_type(member.type)) for member in members]
    if plain == members and not isinstance(kind, pa.ListViewType | pa.LargeListViewType):
        return _VIEWS.get(kind, kind)
    if pa.types.is_map(kind):
        return pa.map_(*plain[0].type)
    return pa.struct(plain) if pa.types.is_struct(kind) else pa.large_list(plain[0])


def plain_table(table: pa.Table) -> pa.Table:
    for at, field in enumerate(table.schema):
        if (kind := plain_type(field.type)) != field.type:
            # Arrow's own cast of a list view gives broken offsets.
            column = table[at].cast(kind) if field.type in _VIEWS else pa.array(table[at].to_pylist(), kind)
            table = table.set_column(at, field.with_type(kind), column)
    return table


def type_of_values(values: Sequence[Any]) -> pa.DataType:
    """Return the type that holds all of these JSON values unchanged."""
    kinds = set(map(type, values))
    if kinds <= _SCALARS.keys():
        return reduce(common_type, (_SCALARS[kind] for kind in kinds), pa.null())
    if type(None) in kinds:
        return type_of_values([value for value in values if value is not None])
    if kinds == {int}:
        return pa.int64() if -(2**63) <= min(values) <= max(values) < 2**63 else MIXED
    if kinds == {list}:
        item = type_of_values(list(chain.from_iterable(values)))
        return MIXED if item == MIXED else pa.list_(item)
    if kinds == {dict} and all(value.keys() == values[0].keys() for value in values):
        fields = {name: type_of_values([value[name] for value in values]) for name in values[0]}
        return pa.struct(fields) if fields and MIXED not in fields.values() else MIXED
    if kinds & {int, list, dict}:
        return MIXED
    return reduce(common_type, (pa.scalar(value).type for value in values))  # such as dates


def common_type(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    """Return the type that holds both kinds of JSON value unchanged."""
    if a == b or pa.types.is_null(b):
        return a
    if pa.types.is_null(a):
        return b
    if pa.types.is_list(a) and pa.types.is_list(b):
        item = common_type(a.value_type, b.value_type)
        return MIXED if item == MIXED else pa.list_(item)
    if pa.types.is_struct(a) and pa.types.is_struct(b) and set(a.names) == set(b.names):
        fields = {name: common_type(a[name].type, b[name].type) for name in a.names}
        return MIXED if MIXED in fields.values() else pa.struct(fields)
    return MIXED


def json_values(column: pa.ChunkedArray) -> list[Any]:
    values = column.to_pylist()
    return [value and json.loads(value) for value in values] if column.type == MIXED else values


def json_array(values: list[Any], kind: pa.DataType) -> pa.Array:
    """Undo `json_values`. In a column of texts, any other value becomes its JSON text."""
    if kind in (MIXED, pa.string()):
        kept = (type(None),) if kind == MIXED else (type(None), str)
        values = [
            v if type(v) in kept else json.dumps(v, ensure_ascii=False, default=to_json) for v in values
        ]
    return pa.array(values, kind)


def to_json(value: object) -> str:
    """Convert a value that JSON has no type for, such as bytes or a date, to a string."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def as_cell(value: object) -> object:
    """Convert a value for a CSV or spreadsheet cell. A list or an object becomes JSON text."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=to_json)
    return to_json(value) if isinstance(value, bytes) else value


def json_lines(table: pa.Table) -> Iterator[str]:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=to_json).encode
    names = table.column_names
    for values in zip(*map(json_values, table.columns), strict=True):
        record = dict(zip(names, values, strict=True))
        try:
            line = encode(record)
        except ValueError:  # JSON has no NaN
            line = encode(json.loads(json.dumps(record, default=to_json), parse_constant=lambda _: None))
        yield line + "\n"
