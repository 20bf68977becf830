"""The usual spellings of the columns that hyperrec understands."""

import re
from collections.abc import Iterable

from hyperrec.data.options import DataOptions
from hyperrec.errors import HyperrecError, listing

# In order of preference. Case, spaces and punctuation are ignored.
_SPELLINGS = {
    "user": "user userid uid reviewerid customerid customer visitorid",
    "item": "item itemid iid parentasin asin movieid productid product sku articleid",
    "timestamp": "timestamp unixreviewtime time datetime date ts eventtime createdat reviewtime "
    "orderdate invoicedate",
    "position": "position",
    "rating": "rating overall stars",
    "review": "review reviewtext",
    "scenario": "scenario",
    "event": "event eventtype",
    "basket": "basket basketid orderid invoiceno",
    "session": "session sessionid",
    "weight": "weight",
    "split": "split",
    "label": "label",
    "related": "related relatedid relateditem relateditemid relatedproduct relatedproductid "
    "relatedsku relateduser relateduserid",
    "hyperedge": "hyperedge",
    "role": "role",
}
# What shops and public data sets write. Each group is tried only if those before it found nothing,
# so an ID goes before a name.
_IN_EXPORTS = {
    "user": (
        "customerno customernumber customercode customerkey customeruniqueid customeruserid custid "
        "custno clientid buyerid shopperid memberid membernumber usercode userkey householdkey "
        "householdid userpseudoid fullvisitorid anonymousid distinctid kundennummer",
        "email customeremail billingemail emailbilling buyeremail useremail emailaddress",
        "username customername buyer client visitor reviewer member",
    ),
    "item": (
        "stockcode productcode productno productnumber productkey productsku itemcode itemno "
        "itemnumber itemsku skuid lineitemsku articleno articlenumber artikelnummer businessid "
        "bookid isbn animeid trackid songid artistid videoid gameid appid recipeid contentid",
        "variantid variantsku ean gtin upc barcode",
        "lineitemname productname producttitle itemname itemdescription article movie",
    ),
    "review": ("reviewbody reviewcontent", "text"),
    "event": ("behaviortype behaviourtype",),
    "basket": (
        "ordernumber orderno ordernr invoice invoiceid invoicenumber transactionid transactionno "
        "receiptid receiptno receiptnumber billno bestellnummer",
    ),
    "session": ("gasessionid usersession visitid sessionkey",),
}
# Names too common to trust, except beside a column that marks the program which wrote them.
_BESIDE = {
    "basket": ("name", "lineitemquantity lineitemname lineitemsku"),  # Shopify
    "event": ("eventname", "userpseudoid eventtimestamp gasessionid"),  # Google Analytics
    "position": ("ordernumber", "dayssincepriororder"),  # Instacart
}
INTERACTION_COLUMNS = tuple(n for n in _SPELLINGS if n not in ("related", "hyperedge", "role"))
PART_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    "test": "test",
}
SIDE_COLUMNS = ("related", "hyperedge", "role", "weight", "timestamp", "label")


def squash(name: str) -> str:
    """A name without its case, spaces and punctuation: `User_ID` becomes `userid`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def spellings(name: str, options: DataOptions) -> list[str]:
    """Squashed spellings of a standard column or a node type, the user's own choice first."""
    usual = _SPELLINGS.get(name, f"{squash(name)} {squash(name)}id").split()
    chosen = chosen_column(name, options)
    return usual if chosen is None else [squash(chosen), *usual] if chosen else []


def every_spelling(name: str, options: DataOptions) -> list[str]:
    """The usual `spellings`, and then those of shops' exports."""
    return [*spellings(name, options), *" ".join(_IN_EXPORTS.get(name, ())).split()]


def chosen_column(name: str, options: DataOptions) -> str | None:
    """The column that the options name for a standard one, such as `user`, or else `None`."""
    return getattr(options, name, None) if name in INTERACTION_COLUMNS else None


def standard_names(
    columns: Iterable[str],
    wanted: Iterable[str],
    options: DataOptions,
    source: str | None,
    exports: bool = True,
) -> dict[str, str]:
    """A renaming that gives each `wanted` column, where present, its standard name.

    Args:
        source: how messages refer to the table. With `None`, a doubt between two columns is
            left for later, and the first is taken.
        exports: whether the spellings of shops' exports count, as they do in a log.
    """
    columns, wanted = list(columns), list(wanted)
    renaming: dict[str, str] = {}
    # The user's choices go first, so that `--user session_id` is not also taken as the session.
    for name in sorted(wanted, key=lambda name: chosen_column(name, options) is None):
        free = [column for column in columns if column not in renaming]
        groups = [spellings(name, options)]
        if exports and groups[0]:
            groups += [group.split() for group in _IN_EXPORTS.get(name, ())]
            spelling, marks = _BESIDE.get(name, ("", ""))
            groups += [[spelling]] if {*marks.split()} & {*map(squash, columns)} else []
        matches = ([c for s in group for c in free if squash(c) == s] for group in groups)
        found = next(filter(None, matches), [])
        if chosen_column(name, options) is None:
            # Beside a SKU, WooCommerce's `Item #` numbers the lines of an order.
            found = [column for column in found if not column.endswith("#")] or found
            if source and found and _in_doubt(name, found):
                flag = "time" if name == "timestamp" else name
                raise HyperrecError(
                    f"{source}: {listing(found)} could each be the {name} column; "
                    f"choose with --{flag}"
                )
        if found:
            renaming[found[0]] = name
    # A column that has a standard name, and lost its meaning to the user's choice, steps aside.
    displaced = [column for column in columns if column in wanted and column not in renaming]
    return renaming | {column: f"{column} (original)" for column in displaced}


def _in_doubt(name: str, found: list[str]) -> bool:
    """Whether choosing the first of these columns could silently be wrong."""
    first, *others = map(squash, found)
    if name == "timestamp":
        return bool(others) and first not in ("timestamp", "unixreviewtime")
    if [first, *others] == ["parentasin", "asin"]:  # Amazon's catalogue lists only the parents
        return False
    # Beside `user_id`, a column called `user` is often a name, which two users can share.
    return name in ("user", "item") and bool(others) and (first != name or f"{name}id" in others)
