"""JSON Lines: one object a line."""

import json
from collections.abc import Set

import pandas as pd

from hyperrec.data.names import squash
from hyperrec.data.table import NotATable, Table
from hyperrec.errors import HyperrecError, listing


def read(text: str, source: str, ids: Set[str]) -> Table:
    records: list[dict[str, object]] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            fault = HyperrecError if records else NotATable
            raise fault(
                f"{source}, line {number}: JSON Lines has one whole JSON object on each line"
            )
        if "\\ud" in line or "\\uD" in line:  # half an emoji, where a text was cut short
            record = json.loads(json.dumps(record, ensure_ascii=False).encode(errors="replace"))
        records.append(record)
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
