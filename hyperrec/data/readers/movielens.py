"""The files without a header that MovieLens ships, and other data sets in its layout."""

import re

import pandas as pd

from hyperrec.data.lists import LIST_SEPARATOR
from hyperrec.data.readers import delimited
from hyperrec.data.readers.header import Header, top_lines
from hyperrec.data.table import Table

_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)
_RATINGS = r"\d+{0}\d+{0}[\d.]+{0}\d{{9,10}}"
# By file name: the pattern of a row, and the columns.
_LAYOUTS = {
    "u.data": (_RATINGS.format("\t"), "user item rating timestamp"),
    "u.item": (
        r"\d+(\|[^|]*){4}(\|[01]){19}",
        f"item title release_date video_release_date url {_GENRES}",
    ),
    "u.user": (r"\d+\|\d+\|[MF]\|[^|]*\|[^|]*", "user age gender occupation zip_code"),
    "ratings.dat": (_RATINGS.format("::"), "user item rating timestamp"),
    "movies.dat": (r"\d+::.*\(\d{4}\)::[^:]*", "item title genres"),
    "users.dat": (r"\d+::[MF]::\d+::\d+::[^:]*", "user gender age occupation_code zip_code"),
}


def wrote(name: str, text: str) -> bool:
    """Whether both the file's name and its first row are those of a known layout."""
    first = top_lines(text[:9999].strip())[0].strip()
    return name in _LAYOUTS and bool(re.fullmatch(_LAYOUTS[name][0], first))


def read(text: str, source: str, name: str) -> Table:
    """The file with the columns that its `name` implies. Genre flags become one list column."""
    header = Header(frozenset(), given=_LAYOUTS[name][1].split())
    table = delimited.read(text, source, header, quotes=False)
    if name == "u.item":  # a column of 0 and 1 for each genre
        flags = table.frame[_GENRES.split()] == "1"
        genres = [LIST_SEPARATOR.join(flags.columns[row]) for row in flags.to_numpy()]
        table.frame = table.frame.drop(columns=flags.columns)
        table.frame["genres"] = pd.Series(genres, flags.index, "str")
    return table
