"""The protocol of the published figures, which is not the one that hyperrec uses by default."""

from os import PathLike
from typing import Any

import hyperrec as hr


def load(path: str | PathLike[str]) -> hr.Dataset:
    """Every row is a like, and rows of one moment follow each other as they stand in the file."""
    return hr.load(path, target="all", basket="")


def fit(data: hr.Dataset, recipe: str | None = None, **options: Any) -> hr.Run:
    """The measured model alone. Each user's last event is the test, unless a split is given."""
    by_order = data.ordered and "split" not in data.interactions
    options["split"] = options.get("split") or ("last" if by_order else None)
    return hr.fit(data, recipe, refit=False, baselines=False, verbose=False, **options)
