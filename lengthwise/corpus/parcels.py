"""A chunk packed as one row, so that Ray Data can't split it, merge it or change its types."""

import pyarrow as pa


def pack(number: int, table: pa.Table) -> pa.Table:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return pa.table({"chunk": [number], "rows": pa.array([sink.getvalue().to_pybytes()], pa.large_binary())})


def unpack(parcel: pa.Table) -> tuple[int, pa.Table]:
    (number,), (rows,) = parcel["chunk"], parcel["rows"]
    return number.as_py(), pa.ipc.open_stream(rows.as_buffer()).read_all()
