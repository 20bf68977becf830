"""RecTools' SASRec, an epoch at a time. Ranking after each is not charged to it."""

import logging
import sys
from typing import Any

import numpy as np
import pandas as pd
from _job import answer, fastest
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def work(
    user: np.ndarray,
    item: np.ndarray,
    asked: np.ndarray,
    target: np.ndarray,
    epochs: int,
    patience: int,
    precision: str,
    **settings: Any,
) -> dict[str, Any]:
    def trainer() -> Trainer:
        quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
        return Trainer(accelerator="cpu", precision=precision, enable_checkpointing=False, **quiet)

    logging.disable(logging.WARNING)
    seed_everything(0, verbose=False)
    times = pd.to_datetime(np.arange(len(user)), unit="s")
    events = pd.DataFrame({"user_id": user, "item_id": item, "weight": 1, "datetime": times})
    data, model = Dataset.construct(events), SASRecModel(get_trainer_func=trainer, **settings)
    seconds, scores = [], []
    while len(scores) < epochs and (not scores or len(scores) - np.argmax(scores) <= patience):
        seconds.append(fastest(lambda: model.fit_partial(data, 1, 1), 1)[0])
        lists = model.recommend(asked, data, 10, filter_viewed=True)
        ranks = lists.merge(pd.DataFrame({"user_id": asked, "item_id": target}))["rank"]
        scores.append((1 / np.log2(ranks + 1)).sum() / len(asked))
        print(f"epoch {len(scores)}: {scores[-1]:.4f} at {sum(seconds):.0f} s", file=sys.stderr)
    return {"seconds": np.cumsum(seconds), "scores": scores}


answer(work)
