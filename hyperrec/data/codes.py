"""Telling numbers that name something, such as a colour's or an ISBN, from quantities."""

import pandas as pd

from hyperrec.data.epochs import compact_pattern
from hyperrec.data.patterns import contains, is_named, spread

_ID_NAME = r"\b(?:ids?|uuid|guid|i d)$|^id "
_CODE_NAME = rf"{_ID_NAME}|\b(?:code|zip|zipcode|postcode)$"
THINGS = (
    "brand|cat|cate|category|class|cluster|colou?r|country|department|dept|aisle|genre|group|model"
    "|occupation|publisher|region|section|segment|seller|shop|store|supplier|type|vendor|author"
)
# With these names a column is a code only if it holds whole numbers.
_WHOLE_CODE_NAME = (
    r"\b(?:isbn|issn|ean|upc|gtin|sku|mpn|plz|postal|barcode|phone)(?: ?\d+)?$|^(?:code|cod|cd) "
    r"|(?:code|[^s] (?:no|nr|nbr|number|key|cd|ref)|nummer|(?:mdb|item|product|user)id)$"
    rf"|\b(?:sub)?(?:{THINGS}) ?(?:id|no|nr|num|\d)?$"
)
_QUANTITY_NAME = (
    r"price|cost|amount|salary|income|revenue|budget|sales|count(?!r|y)|total|rank|score|rating"
    r"|preis|prix|precio|\b(?:msrp|mrp|rrp|cents|fee|mileage|population|duration)\b"
    r"|year|date|time|weight|length|quantity|\b(?:age|qty|pages?|stock|views?|likes?|votes?)\b"
    r"|^(?:n|no|num|number)\b|\b(?:per|in|of|by|at|on)\b"
)


def is_id_name(name: object) -> bool:
    """Whether a column's name says that it holds IDs, as `seller_id` does."""
    return is_named(name, _ID_NAME)


def holds_codes(values: pd.Series) -> bool:
    """Whether a column of digits holds codes, by its name or by the look of its values."""
    if is_named(values.name, _CODE_NAME):
        return True
    if is_named(values.name, _QUANTITY_NAME):
        return False
    sample = spread(values).astype("str").str.removesuffix(".0")
    digits = sample[contains(sample, r"^-?\d+$")]
    if digits.empty or contains(sample, r"\d[.,]\d").any():
        return False
    if is_named(values.name, _WHOLE_CODE_NAME):
        return True
    # Quantities differ in length, or are round, or seldom recur exactly.
    width = digits.str.len()
    if width.nunique() > 1 + (width.min() >= 10) or digits.str.endswith("0").mean() > 0.5:
        return False
    if compact_pattern(pd.to_numeric(digits.str.slice(0, 18))):
        return False
    epochs = contains(digits, r"^1\d{9}(?:\d{3})?$").all()
    recur = digits.nunique() <= len(digits) / 2
    return bool((width.min() >= 10 and not epochs) or (width.min() >= 5 and recur))
