"""IDs as other programs leave them: turned into floats, marking nobody, or listed in a cell."""

import re
from collections.abc import Container

import numpy as np
import pandas as pd

from hyperrec.data.names import squash
from hyperrec.data.vocabulary import WHOLE_NUMBER, as_text, coded
from hyperrec.errors import HyperrecError

_NEVER_IDS = r"\\N|\(not set\)|<NA>|#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NULL!|NUM!)"
_NOTHING = (
    r"n[/.]?a\.?|nan|null|none|nil|undefined|unknown|missing|blank|empty|"
    "not?[ _-]?(?:set|available|provided|logged.?in|user|customer|id)"
)
_GUEST = (
    "(?:guests?|gast|invitado|visitor|anon(?:ym(?:ous|e)?)?|unknown|unregistered|walk.?in|cash)"
    "(?:[ _-]?(?:user|customer|checkout|sale|kunde)|@.*)?"
)
_MARK = rf"{_NEVER_IDS}|0[0-]*|-+1?|-9+|9{{4,12}}|[?.]+|(?i:[(<\[_]*(?:{_NOTHING})[)>\]_]*)"
_MARK_OF_USER = rf"{_MARK}|(?i:[(<\[_]*{_GUEST}[)>\]_]*)"
# An exponent with its sign, or a float with too many digits to be exact. `1E5` can be a code.
_ROUNDED = r"-?(?:\d(?:[.,]\d+)?[eE]\+\d+|\d\.\d+[eE]\d\d|(?:9\d{15}|\d{17,})\.0+)"
_RELATION = (
    "also|relat|similar|together|bought|viewed|recommend|upsell|crosssell|friend|follow|accessor|"
    "substitut|complement|alternativ|goeswith|next(?:item|product|sku)"
)
_COUNT = "count$|^num|^total"
_NO_RELATION = "parent|group|master|family|variant|(?<!a)tag|categor|genre|word|size|feature"
_SAMPLE = 400
_GROUPS_SAMPLE = 20_000


def as_ids(values: pd.Series, where: str) -> pd.Series:
    """A column of IDs as text, in which `17850.0` is `17850` if all of them are whole numbers.

    Raises:
        HyperrecError: if an ID was rounded as a float, since it may now equal another.
    """
    _refuse_rounded(_inexact_floats(values), where)
    text = as_text(values)
    if pd.api.types.is_integer_dtype(values) or not text.str.contains("[.+]").any():
        return text
    distinct = text.dropna().drop_duplicates()
    _refuse_rounded(distinct[distinct.str.fullmatch(_ROUNDED)], where)
    if (distinct.str.fullmatch(WHOLE_NUMBER) | distinct.str.fullmatch(_MARK_OF_USER)).all():
        return text.str.replace(r"\.0+$", "", regex=True)
    return text


def as_coded_ids(values: pd.Series, where: str) -> pd.Series:
    """As `as_ids`, but categorical, so that the work on a long column is done once for each ID."""
    codes, distinct = coded(values)
    merged, ids = pd.factorize(as_ids(pd.Series(distinct), where))
    return pd.Series(pd.Categorical.from_codes(np.append(merged, -1)[codes], ids), values.index)


def _inexact_floats(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.cat.categories.to_series()
    if values.dtype == object:
        values = values[[isinstance(value, float) for value in values]].astype("float64")
    if not pd.api.types.is_float_dtype(values):
        return values[:0]
    numbers = np.asarray(values.dropna())
    return pd.Series(numbers[np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)])


def _refuse_rounded(rounded: pd.Series, where: str) -> None:
    if len(rounded):
        raise HyperrecError(
            f"{where}: the ID {rounded.iloc[0]} was rounded as a floating-point number, so "
            "different IDs may have become one; export the column again as text"
        )


def placeholders(ids: pd.Series, real: Container[str] = ()) -> list[str]:
    """The values, such as `NULL`, `guest` or `0`, that stand for nobody in a column of a log.

    Most of them could be someone's ID, so they count only with far more rows than real IDs have.
    Those in `real` never count.

    Args:
        ids: text or categorical, under its standard name.
    """
    counts = ids.value_counts(sort=False)
    marked = counts.index.astype("str").str.fullmatch(
        _MARK if ids.name == "item" else _MARK_OF_USER
    )
    others = counts[~marked]
    found = []
    for mark, count in counts[marked].items():
        if mark.isdigit() and (others.empty or _neighbour(mark) in others.index):
            # Numbering runs through these, and may start with the bestseller or the busiest user.
            giant = ids.name != "item" and count >= 20 and count > 3 * others.max()
        else:
            ordinary = 2 * others.quantile(0.99) if len(others) else 0
            giant = count > ordinary and (count >= 10 or count > max(2, len(ids) / 2))
        if (giant or re.fullmatch(_NEVER_IDS, mark)) and mark not in real:
            found.append(mark)
    return found


def without_placeholders(groups: pd.Series) -> pd.Series:
    """A column of baskets or sessions, with a gap for each of its `placeholders`."""
    # There are nearly as many groups as rows, and a mark that matters shows in a sample.
    sample = groups.iloc[:: len(groups) // _GROUPS_SAMPLE + 1]
    if sample[sample.str.fullmatch(_MARK_OF_USER)].is_unique:
        return groups
    return groups.mask(groups.isin(placeholders(groups)))


def _neighbour(digits: str) -> str:
    """`001` for `000`, and `9998` for `9999`."""
    return f"{abs(int(digits) - 1):0{len(digits)}}"


def lists_ids(cells: pd.Series, own: pd.Series, ids: pd.Index) -> bool:
    """Whether a column of a node table names other nodes of its type, with any separator.

    Args:
        cells: the column, under its name.
        own: the ID of each row.
        ids: all the distinct IDs of the node type.
    """
    name = squash(str(cells.name))
    says_so = bool(re.search(_RELATION, name)) and not re.search(_COUNT, name)
    if not says_so and (re.search(_NO_RELATION, name) or cells.dtype.kind in "iufMb"):
        return False
    present = cells.dropna()
    present = present.iloc[:: len(present) // _SAMPLE + 1]
    text = as_text(present.map(_flattened) if present.dtype == object else present).dropna()
    inside = "".join({*"".join(ids[:: len(ids) // _SAMPLE + 1])} - {" "})
    separators = [rf"[^\w{re.escape(inside)}]+", *map(re.escape, "|,;/"), r"\s+", "[-_:.]"]
    text = text.str.slice(0, 500)
    for separator in [s for s in separators[1:] if text.str.contains(s).any()] + separators[:1]:
        parts = text.str.split(separator, regex=True).explode().astype("str")
        parts = parts.str.strip("[](){}'\" ").str.replace(r"\.0$", "", regex=True)
        several = parts[parts != ""].index.has_duplicates
        parts = parts[(parts != "") & (parts != own[parts.index].array)]
        found = parts[ids.get_indexer(parts) >= 0]
        if len(found) and _are_references(found, parts, ids, says_so, several):
            return True
    return False


def _flattened(cell: object) -> object:
    parts = cell.values() if isinstance(cell, dict) else cell
    listed = isinstance(cell, list | tuple | set | dict | np.ndarray)
    return "|".join(str(_flattened(part)) for part in parts) if listed else cell  # type: ignore[attr-defined]


def _are_references(
    found: pd.Series, parts: pd.Series, ids: pd.Index, says_so: bool, several: bool
) -> bool:
    """Small numbers and plain words equal IDs by chance, so more of them must match."""
    share = found.nunique() / parts.nunique()
    if found.str.contains(r"\d{6}|[A-Za-z].*\d|\d.*[A-Za-z]").mean() > 0.5:
        return says_so or (share > 0.1 and len(found) > 0.1 * len(parts))
    if says_so:
        return share > 0.1 and (several or found.nunique() > 2 or len(ids) < 10)
    widespread = found.nunique() >= max(3, 0.3 * min(len(ids), len(parts)))
    return several and widespread and len(found) > 0.9 * len(parts)
