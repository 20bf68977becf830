"""JSON records: an array of objects, bare or in a wrapper, or one object a line."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hyperrec.data.readers import limits
from hyperrec.data.readers.header import Header
from hyperrec.data.table import Empty, NotATable, Table
from hyperrec.errors import HyperrecError, listing

# An array; or an object whose first line is not all of it, or is the whole text.
_ONE_VALUE = r"\s*+(?:\[|\{[^\n]*+\s*+\Z|\{(?![^\n]*\}[ \t]*\n))"


def read(text: str, source: str, header: Header) -> Table:
    """A row for each record, and a column for each field that any record has."""
    records: list[dict[str, object]] = []
    names: set[str] = set()
    unit = "record" if re.match(_ONE_VALUE, text) else "line"
    parsed = _array(text, source, header) if unit == "record" else _lines(text, source)
    for number, record in parsed:
        if not isinstance(record, dict):
            fault = HyperrecError if records else NotATable
            raise fault(
                f"{source}, {unit} {number}: expected an array of JSON objects, or one whole "
                "object on each line"
            )
        records.append(record)
        if not names.issuperset(record):
            names.update(record)
            limits.require_columns(len(names), source)
    if not names:
        raise Empty(source)
    limits.require_size(8 * len(records) * len(names), len(text), source)  # gaps take room too
    # Objects keep long integer IDs exact beside gaps.
    frame = pd.DataFrame(records, dtype=object)
    if not (header.count([*filter(None, names)]) or header.of_nodes):
        raise NotATable(
            f"{source}: no field names a user or an item among "
            f"{listing(frame.columns, 40)}; name them with --user and --item"
        )
    for name in frame.columns:
        if frame[name].notna().all():
            frame[name] = frame[name].infer_objects()
    return Table(frame, source)


def _lines(text: str, source: str) -> Iterator[tuple[int, object]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            if len(line) > limits.ROW_BYTES:
                raise limits.too_long(f"{source}, line {number}")
            if line.count("[") + line.count("{") > limits.NESTING:
                _require_depth(line, f"{source}, line {number}")
            try:
                yield number, _parsed(line)
            except ValueError:
                yield number, None


def _array(text: str, source: str, header: Header) -> Iterator[tuple[int, object]]:
    _require_depth(text, source)
    try:
        records = _parsed(text)
    except ValueError as error:
        raise NotATable(f"{source} is not valid JSON: {error}") from None
    if isinstance(records, dict):
        records = _unwrapped(records, header, source)
    for number, record in enumerate(records, 1):
        if len(text) > limits.ROW_BYTES and len(str(record)) > limits.ROW_BYTES:
            raise limits.too_long(f"{source}, record {number}")
        yield number, record


def _unwrapped(wrapper: dict[str, Any], header: Header, source: str) -> list[object]:
    """The records of `{"orders": [...]}`, as an API answers; or the object, as one record."""
    lists = _lists_of_objects(wrapper)
    if header.count([key for key, x in wrapper.items() if key and not isinstance(x, list | dict)]):
        return [wrapper]
    named = {key: x for key, x in lists.items() if x and header.count([*filter(None, x[0])])}
    if len(named) > 1:
        raise NotATable(f"{source}: {listing(named)} could each be the table; keep one in the file")
    filled = [x for x in (named or lists).values() if x]
    if lists and not filled:
        return []  # a day without orders
    return filled[0] if len(filled) == 1 else [wrapper]


def _lists_of_objects(wrapper: dict[str, Any], above: str = "") -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for key, value in wrapper.items():
        if isinstance(value, dict):
            found |= _lists_of_objects(value, f"{above}{key}.")
        elif isinstance(value, list) and all(isinstance(x, dict) for x in value[:1]):
            found[above + key] = value
    return found


def _parsed(text: str) -> Any:
    value = json.loads(text)
    if "\\ud" in text or "\\uD" in text:  # half an emoji, where a text was cut short
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def _require_depth(text: str, place: str) -> None:
    marks = np.frombuffer(re.sub(r'"(?:[^"\\]++|\\.)*+"?', "", text).encode(), "S1")
    opens = np.isin(marks[np.isin(marks, [b"[", b"]", b"{", b"}"])], [b"[", b"{"])
    limits.require_depth(np.cumsum(np.where(opens, 1, -1)).max(initial=0), place)
