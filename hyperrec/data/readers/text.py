"""Files to bytes, and bytes to text."""

import gzip
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

from hyperrec.errors import HyperrecError


def read_bytes(path: Path) -> bytes:
    raw = path.read_bytes()
    try:
        return gzip.decompress(raw) if path.suffix.lower() == ".gz" else raw
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise HyperrecError(f"{path.name} is not a whole gzip file: {error}") from None


def read_text(path: Path, encoding: str | None = None) -> tuple[str, str]:
    """The text with `\\n` for line ends, and the encoding that it was in."""
    raw = read_bytes(path)
    if encoding:
        try:
            text = raw.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise HyperrecError(f"cannot read {path.name} as {encoding}: {error}") from None
    else:
        # Left to choose among all encodings, the library garbles ordinary Windows files.
        match = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
        if match is None:
            raise HyperrecError(f"cannot tell the encoding of {path.name}; give it with --encoding")
        text, encoding = str(match), match.encoding
    return text.replace("\r\n", "\n").replace("\r", "\n"), encoding
