"""Cross two attributes: each brand's cheap items are one hyperedge, and its dear items another.

Needs `brand` and `price` in the items table.
"""

import hyperrec as hr


@hr.task(node="item")
def brand_tier(train):
    items = train.items.dropna(subset="price")
    tier = items["price"].gt(items["price"].median()).map({True: " dear", False: " cheap"})
    return items.assign(hyperedge=items["brand"] + tier)[["item", "hyperedge"]]
