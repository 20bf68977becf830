"""A history encoder with a setting of its own: a sum of the items, faded by the days since."""

import numpy as np
import torch

import hyperrec as hr

DAY = 86_400


class FadingSettings(hr.encoders.Settings):
    half_life: float = 30
    """The days after which an event counts half."""


@hr.history_encoder(name="faded")
class FadedSum(hr.encoders.HistoryEncoder):
    settings = {"fading": FadingSettings}  # noqa: RUF012

    def __init__(self, dim, dropout, length, half_life):
        super().__init__(dim, dropout, length)
        self.half_life, self.project = half_life, torch.nn.Linear(dim, dim)

    @classmethod
    def configure(cls, setup):
        return super().configure(setup) | {"half_life": setup.settings.fading.half_life}

    def read(self, items, events, after):
        # Each wanted state reads its own event and the earlier ones of its history.
        last = after.cpu().numpy()[:, None]
        rows = (last - np.arange(self.length)).clip(0)
        is_own = (events.owner[rows] == events.owner[last]) & (np.arange(self.length) <= last)
        days = (events.columns["time"][last] - events.columns["time"][rows]).clip(0) / DAY
        weights = torch.tensor(is_own * 0.5 ** (days / self.half_life), dtype=torch.float32)
        tokens = self.tokens(items, events.item).float()
        rows, weights = torch.tensor(rows, device=items.device), weights.to(items.device)
        sums = torch.nn.functional.embedding_bag(
            rows, tokens, mode="sum", per_sample_weights=weights
        )
        return self.project(sums)
