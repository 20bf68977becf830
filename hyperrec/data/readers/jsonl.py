"""JSON Lines: one object a line."""

import json
import re
from collections.abc import Set

import numpy as np
import pandas as pd

from hyperrec.data.names import squash
from hyperrec.data.readers import limits
from hyperrec.data.table import NotATable, Table
from hyperrec.errors import HyperrecError, listing


def read(text: str, source: str, ids: Set[str]) -> Table:
    records: list[dict[str, object]] = []
    names: set[str] = set()
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        record = _parsed(line, f"{source}, line {number}")
        if not isinstance(record, dict):
            fault = HyperrecError if records else NotATable
            raise fault(
                f"{source}, line {number}: JSON Lines has one whole JSON object on each line"
            )
        if "\\ud" in line or "\\uD" in line:  # half an emoji, where a text was cut short
            record = json.loads(json.dumps(record, ensure_ascii=False).encode(errors="replace"))
        records.append(record)
        names.update(record)
        limits.require_columns(len(names), source)
    limits.require_size(8 * len(records) * len(names), len(text), source)  # gaps take room too
    # Objects keep long integer IDs exact beside gaps.
    frame = pd.DataFrame(records, dtype=object)
    if not any(squash(name) in ids for name in frame.columns):
        raise NotATable(
            f"{source}: no field names a user or an item among {listing(frame.columns) or 'none'}; "
            "name them with --user and --item"
        )
    for name in frame.columns:
        if frame[name].notna().all():
            frame[name] = frame[name].infer_objects()
    return Table(frame, source)


def _parsed(line: str, place: str) -> object:
    if len(line) > limits.ROW_BYTES:
        raise limits.too_long(place)
    if line.count("[") + line.count("{") > limits.NESTING:
        brackets = np.array(re.findall(r"[][{}]", re.sub(r'"(?:[^"\\]|\\.)*+"?', "", line)), "U1")
        depth = np.cumsum(np.where(np.isin(brackets, ["[", "{"]), 1, -1)).max(initial=0)
        limits.require_depth(depth, place)
    try:
        return json.loads(line)
    except ValueError:
        return None
