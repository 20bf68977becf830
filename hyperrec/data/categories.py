"""One category under several spellings: `Nike`, `NIKE`, `nike `."""

import unicodedata

import pandas as pd

from hyperrec.data.patterns import contains

_STYLES = ("mixed", "lower", "upper")
# Curly apostrophes, and marks that are not seen: soft hyphen, zero widths, directions, BOM.
_ALIKE = str.maketrans("\u2018\u2019", "''", "\u00ad\u200b\u200e\u200f\u2060\ufeff")


def fold(text: pd.Series) -> pd.Series:
    """A key for each cell that is equal for all spellings of one name.

    It ignores case, spacing, the Unicode form of a character, and the `.0` after a whole number.
    Missing cells stay missing. The keys are for comparing, not for showing.
    """
    text = text.astype("str")
    keys = text.str.lower()
    if (foreign := text.notna() & ~text.str.isascii()).any():
        keys = keys.mask(foreign, text.where(foreign).map(_caseless, na_action="ignore"))
    if contains(keys, r"\s\s|[\t\r\n]|\.0").any():
        keys = keys.str.replace(r"\s+", " ", regex=True)
        keys = keys.str.replace(r"^ ?(\d+)\.0 ?$", r"\1", regex=True)
    return keys.str.strip()


def one_spelling(text: pd.Series) -> pd.Series:
    """The cells, with all spellings of each name replaced by one of them.

    The choice depends on neither the order of the rows nor how common a spelling is, so that it
    holds as a table grows. It follows the case of most names in the column, and else `Nike`.
    """
    codes, written = pd.factorize(text)
    names = pd.Series(written, dtype="str").str.strip()
    keys = fold(names)
    if (shared := keys.duplicated(keep=False)).any():
        style = pd.Series("mixed", names.index).case_when(
            [(names.str.islower(), "lower"), (names.str.isupper(), "upper")]
        )
        users = {name: keys[style == name].nunique() for name in _STYLES}
        order = sorted(_STYLES, key=lambda name: -users[name])
        rank = {
            name: _preference(name, order.index(its))
            for name, its in zip(names[shared], style[shared], strict=True)
        }
        ranked = pd.Series(sorted(rank, key=rank.__getitem__), dtype="str")
        best = ranked.groupby(fold(ranked)).first()
        names = names.mask(shared, keys.map(best))
    chosen = names.mask(names == "").array.take(codes, allow_fill=True)
    return pd.Series(chosen, index=text.index, name=text.name)


def as_saved(names: pd.Series, saved: pd.Index) -> pd.Series:
    """Hyperedge names, with each one that a saved run spells otherwise in the run's spelling.

    A saved name that is still among `names` stands only for itself, so `u1` is never `U1`.
    """
    new = pd.Series(names[~names.isin(saved)].unique(), dtype="str")
    gone = pd.Series(saved[~saved.isin(names)], dtype="str")
    # A run may hold as one category what is now read as a list.
    new_keys, gone_keys = (
        fold(x)
        .str.replace(r"""[\[\]'"]""", "", regex=True)
        .str.replace(r" ?[,;] ?", "|", regex=True)
        for x in (new, gone)
    )
    spelled = new_keys.map(gone.groupby(gone_keys).first()).astype("str")
    return names.map(spelled.set_axis(new)).astype("str").fillna(names)


def _preference(name: str, style: int) -> tuple[int, bool, int, bool, str]:
    unusual = not unicodedata.is_normalized("NFKC", name)
    return style, unusual, len(name), not name.istitle(), name


def _caseless(name: str) -> str:
    name = name.translate(_ALIKE)
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
