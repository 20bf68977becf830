"""One training loop, which knows stages and no recipe."""

from hyperrec.training.checkpoint import Checkpoint
from hyperrec.training.loop import train
from hyperrec.training.sampling import NegativeSampler
from hyperrec.training.stage import Stage

__all__ = ["Checkpoint", "NegativeSampler", "Stage", "train"]
