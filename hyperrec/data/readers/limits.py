"""What no real table exceeds. A file that does is refused before it can fill the memory."""

from hyperrec.errors import HyperrecError

ROW_BYTES = 8_000_000
COLUMNS = 5_000
NESTING = 32
_EXPANSION = 200
_ALWAYS_FINE = 256_000_000


def require_columns(count: int, source: str) -> None:
    """Raise if a table has more than `COLUMNS` columns."""
    if count > COLUMNS:
        raise HyperrecError(f"{source}: a table may have at most {COLUMNS:,} columns")


def require_depth(depth: int, source: str) -> None:
    """Raise if lists and records are nested more than `NESTING` deep."""
    if depth > NESTING:
        raise HyperrecError(f"{source}: lists and records may be nested at most {NESTING} deep")


def require_size(unpacked: int, packed: int, source: str) -> None:
    """Raise if a file unpacks to far more than its own size. Both sizes are in bytes."""
    if unpacked > max(_ALWAYS_FINE, _EXPANSION * packed):
        raise HyperrecError(
            f"{source}: a file may unpack to at most {_EXPANSION} times its size, or "
            f"{_ALWAYS_FINE // 10**6} MB; if it is sound, save it as plain CSV"
        )


def too_long(place: str) -> HyperrecError:
    """The error to raise for a row of more than `ROW_BYTES` bytes, at that place in a file."""
    return HyperrecError(f"{place}: a row may hold at most {ROW_BYTES:,} bytes")
