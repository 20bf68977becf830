"""Parquet. Its size when unpacked is checked before it is unpacked."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hyperrec.data.readers import limits
from hyperrec.data.table import Table
from hyperrec.errors import HyperrecError

_TEXT = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def read(raw: bytes, source: str) -> Table:
    try:
        columns = _columns(raw, source)
    except (pa.ArrowException, OSError) as error:
        raise HyperrecError(f"{source} is not valid Parquet: {error}") from None
    # Without pandas' metadata a saved index is a column. Objects keep long IDs exact beside gaps.
    frame = columns.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return Table(frame.drop(columns="__index_level_0__", errors="ignore"), source)


def _columns(raw: bytes, source: str) -> pa.Table:
    file = pq.ParquetFile(pa.BufferReader(raw))
    facts, schema = file.metadata, file.schema_arrow
    limits.require_columns(facts.num_columns, source)
    limits.require_depth(max(map(_depth, schema.types), default=0), source)
    groups = map(facts.row_group, range(facts.num_row_groups))
    pieces = (group.column(n) for group in groups for n in range(facts.num_columns))
    size = sum(max(piece.total_uncompressed_size, piece.num_values) for piece in pieces)
    limits.require_size(size, len(raw), source)

    # The file holds a repeated text once, so it is measured before it is spelled out.
    texts = [field.name for field in schema if field.type in _TEXT]
    columns = pq.ParquetFile(pa.BufferReader(raw), read_dictionary=texts).read()
    for chunk in (chunk for name in texts for chunk in columns[name].chunks):
        lengths = pc.binary_length(chunk.dictionary).take(chunk.indices)
        if (pc.max(lengths).as_py() or 0) > limits.ROW_BYTES:
            raise limits.too_long(source)
        size += pc.sum(lengths).as_py() or 0
    limits.require_size(size, len(raw), source)
    return columns.cast(schema)


def _depth(kind: pa.DataType) -> int:
    return 1 + max((_depth(kind.field(n).type) for n in range(kind.num_fields)), default=0)
