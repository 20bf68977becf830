"""Parquet."""

import pyarrow as pa
import pyarrow.parquet as pq

from hyperrec.data.readers import limits
from hyperrec.data.table import Table
from hyperrec.errors import HyperrecError

_ROWS_AT_ONCE = 256


def read(raw: bytes, source: str) -> Table:
    """The table in a file's bytes, with the file's own types. A named index becomes a column."""
    try:
        columns = _columns(raw, source)
    except (pa.ArrowException, OSError) as error:
        raise HyperrecError(f"{source} is not valid Parquet: {error}") from None
    # Without pandas' metadata a saved index is a column. Objects keep long IDs exact beside gaps.
    frame = columns.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return Table(frame.drop(columns="__index_level_0__", errors="ignore"), source)


def _columns(raw: bytes, source: str) -> pa.Table:
    file = pq.ParquetFile(pa.BufferReader(raw), coerce_int96_timestamp_unit="us")
    facts, schema = file.metadata, file.schema_arrow
    limits.require_columns(facts.num_columns, source)
    limits.require_depth(max(map(_depth, schema.types), default=0), source)
    stated = (facts.row_group(n).total_byte_size for n in range(facts.num_row_groups))
    limits.require_size(sum(stated), len(raw), source)

    if len({*schema.names}) < len(schema):
        raise HyperrecError(f"{source} has two columns of one name")

    # The stated size counts a repeated value once, so the rows are measured before they are kept.
    # Categorical columns do keep it once.
    size, plain = 0, [field.name for field in schema if not pa.types.is_dictionary(field.type)]
    for batch in file.iter_batches(_ROWS_AT_ONCE, columns=plain, use_threads=False):
        limits.require_size(size := size + (own := batch.get_total_buffer_size()), len(raw), source)
        rows = (batch.slice(n, 1) for n in range(len(batch) if own > limits.ROW_BYTES else 0))
        if any(row.nbytes > limits.ROW_BYTES for row in rows):
            raise limits.too_long(source)
    return file.read()


def _depth(kind: pa.DataType) -> int:
    return 1 + max((_depth(kind.field(n).type) for n in range(kind.num_fields)), default=0)
