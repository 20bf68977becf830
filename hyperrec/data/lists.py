"""Cells that hold several values: `a|b`, `a,b`, `a; b`, `['a', 'b']`. They are kept as `a|b`."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from hyperrec.data.categories import fold, one_spelling
from hyperrec.data.patterns import as_arrow, contains, count, flattened, is_named, spread

LIST_SEPARATOR = "|"
SEQUENCES = (list, tuple, set, np.ndarray)

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_BARE = r"""[^\s,'"\[\]{}():](?:[^,'"\[\]{}:]*[^\s,'"\[\]{}():])?"""
_LITERAL = r"""^(?:[\[{]|\(['"]|\(\))"""
_LIST_NAME = (
    r"(?:\b(?:tags?|cast)|genres?|keywords?|categories|labels|topics|themes|interests|styles"
    r"|moods|subjects|cuisines|colou?rs|tags)(?: list)?$"
)
_PHRASE_NAME = r"(?:title|name|description|address|location|city|place|author)$"
_IN_A_NUMBER = r"^[^,]*\d(?:,-?\d|(?:,\d{2,3})*,\d{3})[^,]*$"  # `1,5 kg`, `$1,234,500`


def split_lists(values: pd.Series) -> pd.Series:
    """One row for each element of each `a|b|c` cell, under the cell's index."""
    parts, rows = flattened(pc.split_pattern(as_arrow(values), LIST_SEPARATOR))
    parts = parts.str.strip().set_axis(values.index[rows]).rename(values.name)
    return parts[parts != ""]


def joined(cell: object) -> object:
    """A list, however nested, as `a|b|c`. Any other cell stays as it is."""
    if not isinstance(cell, SEQUENCES):
        return cell
    parts = sorted(cell, key=str) if isinstance(cell, set) else cell
    return LIST_SEPARATOR.join(
        str(joined(part)) for part in parts if isinstance(part, SEQUENCES) or pd.notna(part)
    )


def one_spelling_of_elements(values: pd.Series) -> pd.Series:
    """Apply `one_spelling` to the elements of `a|b|c` cells."""
    cells = values.dropna().drop_duplicates().reset_index(drop=True)
    parts = split_lists(cells)
    names = one_spelling(parts)
    changed = parts.index.isin(parts.index[names != parts])
    if not changed.any():
        return values
    respelled = names[changed].groupby(level=0).agg(LIST_SEPARATOR.join)
    return values.map(respelled.set_axis(cells[respelled.index])).fillna(values)


def from_literals(text: pd.Series) -> pd.Series | None:
    """As `a|b`, a column of lists as Python, NumPy, JSON or PostgreSQL print them; else None."""
    sample = spread(text)
    sample = sample[sample != "nan"]
    literal = contains(sample, _LITERAL) & contains(sample, r"[\]})]$")
    literal |= contains(sample, f"^(?:(?:{_QUOTED})(?:, ?|$))+$")  # with the brackets cut off
    if not literal.mean() >= 0.9 or contains(sample, r"""\{\s*['"][^'"]*['"]\s*:""").any():
        return None
    cells = text.dropna().drop_duplicates()
    return text.map({cell: _elements(cell) for cell in cells.tolist()}).astype("str")


def from_separated(text: pd.Series, declared: bool) -> pd.Series | None:
    """As `a|b`, a column of lists with semicolons or commas between their elements; else None.

    Args:
        text: the cells, under the column's name.
        declared: whether the user has said that they are lists.
    """
    sample = spread(text).reset_index(drop=True)
    piped = contains(sample, r"\|").mean()
    for marks in (";；", ",，、"):
        if contains(sample, f"[{marks}]").mean() > 4 * piped and (
            declared or _are_lists(sample, marks)
        ):
            return _separated(text, marks)
    return None


def _elements(cell: str) -> str | None:
    if re.fullmatch(r"\[[-+\d.e\s]*\]", cell):  # NumPy's numbers
        return LIST_SEPARATOR.join(cell[1:-1].split()) or None
    parts = (
        _unquoted(part) if part[0] in "'\"" else part
        for part in re.findall(f"{_QUOTED}|{_BARE}", cell)
        if part not in ("nan", "None", "null", "NULL")
    )
    return LIST_SEPARATOR.join(parts) or None


def _unquoted(part: str) -> str:
    # JSON writes an accent as \u00e9, and an emoji as two of those.
    text = re.sub(r"\\u(\w{4})|\\x(\w\w)|\\(.)", _unescaped, part[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unescaped(match: re.Match[str]) -> str:
    code = match[1] or match[2]
    return chr(int(code, 16)) if code else " " if match[3] in "nrt" else match[3]


def _separated(text: pd.Series, marks: str) -> pd.Series:
    # `&amp;` and `Chocolate (milk, sugar)` stay whole.
    mark = re.compile(rf"(&#?\w+;|\([^()]*\))|\s*[{marks}]\s*")
    guarded = contains(text, r"&#?\w+;|\(")
    plain = text.str.replace(rf"\s*[{marks}]\s*", LIST_SEPARATOR, regex=True)
    others = text.where(guarded).map(
        lambda cell: mark.sub(lambda m: m[1] or LIST_SEPARATOR, cell), na_action="ignore"
    )
    return plain.mask(guarded, others.astype("str"))


def _are_lists(cells: pd.Series, marks: str) -> bool:
    """Whether the marks separate elements, and not the parts of a title, a name or a place."""
    few = cells.iloc[:: len(cells) // 100 + 1].str.slice(0, 500)
    if count(few, rf"[^\s{marks}]+").sum() > 4 * (count(few, f"[{marks}]") + 1).sum():
        return False
    parts = split_lists(_separated(cells, marks))
    if parts.index.is_unique:
        return False
    if is_named(cells.name, _LIST_NAME):
        return True
    marked = cells[contains(cells, f"[{marks}]")]
    if marks[0] == "," and (
        is_named(cells.name, _PHRASE_NAME) or contains(marked, _IN_A_NUMBER).mean() > 0.8
    ):
        return False
    keys = fold(parts)
    recur = keys.duplicated(keep=False)
    several = parts.index[parts.index.duplicated()].nunique() / len(cells)
    # People put a space after a comma, and seldom a semicolon into a name.
    by_program = marks[0] == ";" or contains(marked, ", |，").mean() < 0.2
    if by_program and several > 0.3:
        return bool(recur.mean() > 0.6 or count(parts, r"\S+").mean() < 1.5)
    # `TX` is always last and `Smith` always first, while an element may stand anywhere.
    places = (keys.groupby(level=0).cumcount(ascending=side)[recur] for side in (True, False))
    return bool(recur.mean() > 0.6) and all(_share_moved(keys[recur], p) > 0.15 for p in places)


def _share_moved(keys: pd.Series, places: pd.Series) -> float:
    """The share of the parts that are not at the commonest place of their value."""
    counts = pd.DataFrame({"key": keys.array, "place": places.array}).value_counts()
    return 1 - counts.groupby("key").max().sum() / len(keys)
