"""The names that logs give to kinds of events, and how deep in the funnel each one lies."""

import re
from enum import IntEnum

import pandas as pd

from hyperrec.data.groups import first_rows
from hyperrec.data.names import squash


class Depth(IntEnum):
    """The steps of a funnel. An `UNKNOWN` name may stand anywhere in it."""

    NEGATIVE = -2
    IMPRESSION = -1
    UNKNOWN = 0
    VIEW = 1
    CLICK = 2
    LIKE = 3
    CART = 4
    CHECKOUT = 5
    PURCHASE = 6


# The first that occurs in a name decides, so `remove_from_cart` is no cart.
_WORDS = {
    Depth.NEGATIVE: "dislik|unlik|unfav|unsav|unsubscr|unfollow|thumbs?down|downvot|notinterest|"
    "negativ|^hate|^hid|^block|skip|dismiss|refund|return(?!ing|visit)|cancel|remov|delet|chargeback|"
    "^void|reject|declin|fail|creditnote|^rma$|retour|storn|devol|rembours|annul|退|取消",
    Depth.IMPRESSION: "impress|^shown?$|^expos|^display|^served$|^viewitemlist$|曝光",
    Depth.CHECKOUT: "checkout|paymentinfo|shippinginfo",
    # To view an order, or to click the button that buys, is not yet to buy.
    Depth.PURCHASE: "^(?!view|paidsearch|.*(?:view|click|visit)(?:ed)?$).*(?:purchas|buy|bought|"
    "order|transaction|^sales?$|^sold$|^paid$|^pay|conversion|^book(?:ed|ing)$|kauf(?!s?wagen)|"
    "bestell|compra|achat|购买|购入|購入)",
    Depth.CART: "cart|basket|tobag|warenkorb|panier|carrito|加购",
    Depth.LIKE: "like|fav|wish|^save|bookmark|collect|thumbs?up|upvot|^rat(?:e|ed|ing)$|^review|"
    "comment|share|follow|subscr|收藏",
    Depth.CLICK: "click|^tap|select|^play|watch|listen|^read$|download|点击",
    Depth.VIEW: "view|^i?pv$|visit|brows|detail|^open|search|浏览",
}
# A `product_type` of baskets and cartridges, or a `traffic_type` of paid and search, is no event.
_COLUMN = (
    "action|activity|behaviou?r|event|^feedback(?:type)?$|^(?:line|row|record|entry|log|hit|act|"
    "op(?:eration)?|doc(?:ument)?|invoice|order|sales?|txn|trans|movement)?(?:type|kind)"
)
_MOST_KINDS = 50
_SAMPLE = 10_000


def depth_of(kind: str) -> Depth:
    """Where an event of this name lies in the funnel. Case and punctuation are ignored."""
    name = squash(kind)
    return next((depth for depth, words in _WORDS.items() if re.search(words, name)), Depth.UNKNOWN)


def event_column(events: pd.DataFrame) -> str | None:
    """The column whose cells are the names of events, if there is one."""
    for name, cells in events.drop(columns=["user", "item"]).items():
        if re.search(_COLUMN, squash(name)):
            sample = cells.iloc[:: len(cells) // _SAMPLE + 1].dropna().astype("str")
            shares = sample.value_counts(normalize=True)
            known = [kind for kind in shares.index[:_MOST_KINDS] if depth_of(kind)]
            if shares[known].sum() > 0.8:
                return str(name)
    return None


def last_in_funnel(kinds: pd.Series, pair: pd.Series) -> str | None:
    """The kind that clearly comes after the others when a user acts on one item, if one does.

    Args:
        kinds: each event's kind, in the order in which the events happened.
        pair: a number that the events of one user on one item share.
    """
    steps = pd.DataFrame({"pair": first_rows(pair), "kind": kinds.array}).drop_duplicates()
    steps = steps[steps["pair"].duplicated(keep=False)]
    last = (~steps["pair"].duplicated(keep="last")).groupby(steps["kind"]).mean().sort_values()
    clear = len(last) == kinds.nunique() and last.iloc[-1] >= 0.8 and last.iloc[-1] > last.iloc[-2]
    return str(last.index[-1]) if clear else None
