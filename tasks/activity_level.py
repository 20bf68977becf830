"""Fit, then apply: users of a like activity are a hyperedge.

The cut points are fitted once and saved with the run, so they do not move as users are added.
Works on any data.
"""

import numpy as np

import hyperrec as hr


class ActivityLevel(hr.Task):
    def fit(self, train):
        return train.interactions["user"].value_counts().quantile([0.25, 0.5, 0.75]).tolist()

    def apply(self, train, fitted):
        counts = train.interactions["user"].value_counts().reset_index()
        return counts.assign(hyperedge=np.searchsorted(fitted, counts["count"]))


activity_level = ActivityLevel("activity_level", node="user")
