"""IDs as other programs leave them: turned into floats, or marking nobody."""

import re
from collections.abc import Container

import numpy as np
import pandas as pd

from hyperrec.data.patterns import contains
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
_GROUPS_SAMPLE = 20_000


def as_ids(values: pd.Series, where: str) -> pd.Series:
    """A column of IDs as text, in which `17850.0` is `17850` if all of them are whole numbers.

    Raises:
        HyperrecError: if an ID was rounded as a float, since it may now equal another.
    """
    _refuse_rounded(_inexact_floats(values), where)
    text = as_text(values)
    signs = (text.str.contains(sign, regex=False).any() for sign in ".+")
    if pd.api.types.is_integer_dtype(values) or not any(signs):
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


def could_be_marks(ids: pd.Index, column: str) -> np.ndarray:
    """Marks the IDs that are spelled as programs write "nobody" in that column of a log."""
    text = pd.Series(ids.astype("str"))
    return contains(text, f"^(?:{_MARK if column == 'item' else _MARK_OF_USER})$").to_numpy()


def placeholders(ids: pd.Series, real: Container[str] = ()) -> list[str]:
    """The values, such as `NULL`, `guest` or `0`, that stand for nobody in a column of a log.

    Most of them could be someone's ID, so they count only with far more rows than real IDs have.
    Those in `real` never count.

    Args:
        ids: text or categorical, under its standard name.
    """
    counts = ids.value_counts(sort=False)
    marked = could_be_marks(counts.index, str(ids.name))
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
