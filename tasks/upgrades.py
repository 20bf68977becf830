"""Direct a hyperedge: from an item to the dearer items that users chose straight after it.

Needs an order, and `price` in the items table.
"""

import pandas as pd

import hyperrec as hr


@hr.task(node="item")
def upgrades(train):
    events = train.interactions[["user", "item"]].merge(train.items[["item", "price"]], how="left")
    before = events.groupby("user")[["item", "price"]].shift()
    steps = events.assign(hyperedge=before["item"])[events["price"] > before["price"]]
    sources = steps.assign(item=steps["hyperedge"], role="source")
    return pd.concat([sources, steps.assign(role="target")])[["item", "hyperedge", "role"]]
