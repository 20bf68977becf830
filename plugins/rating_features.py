"""An encoder of items. It reads interactions, so it is run again for each fold."""

import hyperrec as hr


@hr.encoder(node="item")
def ratings(train, dim):
    return train.interactions.groupby("item")["rating"].agg(["mean", "std", "count"])
