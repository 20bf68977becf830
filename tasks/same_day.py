"""Read the interactions: the items that one user chose on one day are a hyperedge.

Needs `timestamp`. The task sees training events only, and folds are applied for it.
"""

import hyperrec as hr


@hr.task(node="item")
def same_day(train):
    events = train.interactions
    day = events["user"] + " on " + events["timestamp"].dt.strftime("%Y-%m-%d")
    return events.assign(hyperedge=day)[["item", "hyperedge"]]
