"""Tables in, a `Dataset` and its splits out. Nothing here imports torch."""

from hyperrec.data.dataset import Dataset
from hyperrec.data.feedback import Feedback
from hyperrec.data.folder import load
from hyperrec.data.folds import Folds
from hyperrec.data.histories import Histories
from hyperrec.data.split import Part, Split, make_split
from hyperrec.data.train import Train
from hyperrec.data.vocabulary import Vocabulary

__all__ = [
    "Dataset",
    "Feedback",
    "Folds",
    "Histories",
    "Part",
    "Split",
    "Train",
    "Vocabulary",
    "load",
    "make_split",
]
