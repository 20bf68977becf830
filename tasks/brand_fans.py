"""Join two tables, and weigh members: a brand's fans, by how many of its items they liked.

Needs `rating`, and `brand` in the items table.
"""

import hyperrec as hr


@hr.task(node="user")
def brand_fans(train):
    liked = train.interactions.query("rating >= 4").merge(train.items[["item", "brand"]])
    counts = liked.groupby(["user", "brand"]).size().reset_index(name="weight")
    return counts.rename(columns={"brand": "hyperedge"})
