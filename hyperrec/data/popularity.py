"""How many users each item has."""

import numpy as np

from hyperrec.data.feedback import Feedback
from hyperrec.data.groups import distinct
from hyperrec.data.split import Split


def popularity(split: Split) -> np.ndarray:
    """The users with a target on each item in training. All other interest adds less than one."""
    data, rows = split.data, split.training_rows

    def users(rows: np.ndarray) -> np.ndarray:
        return np.bincount(data.item_num[distinct(data.pair[rows])], minlength=len(data.items))

    weak = data.feedback == Feedback.INTEREST
    interested = users(rows & weak)
    return (users(rows & ~weak) + interested / (interested.max() + 1)).astype(np.float32)
