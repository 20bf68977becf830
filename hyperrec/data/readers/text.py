"""Files to bytes, and bytes to text."""

import gzip
import io
import zlib
from pathlib import Path

from charset_normalizer import from_bytes

from hyperrec.data.readers import limits
from hyperrec.errors import HyperrecError

_BYTES_AT_ONCE = 2**22


def read_bytes(path: Path) -> bytes:
    """A file's contents. A `.gz` file is unpacked, within the limit on its size."""
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    unpacked = io.BytesIO()
    try:
        with path.open("rb") as packed, gzip.open(packed) as file:
            while unpacked.write(file.read(_BYTES_AT_ONCE)):
                limits.require_size(unpacked.tell(), packed.tell(), path.name)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise HyperrecError(f"{path.name} is not a whole gzip file: {error}") from None
    return unpacked.getvalue()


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
        matches = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"])
        # Its best guess may be `â‚¬` for a `€`. Valid UTF-8 is never an accident.
        match = min(matches, key=lambda m: "utf_8" not in m.could_be_from_charset, default=None)
        if match is None:
            raise HyperrecError(f"cannot tell the encoding of {path.name}; give it with --encoding")
        text, encoding = str(match), match.encoding
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text, encoding
