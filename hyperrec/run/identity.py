"""What a training depends on, for `resume` and for the processes of `torchrun` to compare."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from pandas.util import hash_pandas_object

from hyperrec import __version__
from hyperrec.data import Split
from hyperrec.errors import HyperrecError, listing
from hyperrec.mappings import flatten
from hyperrec.plugins import Plugin
from hyperrec.recipes import Pretrained, Recipe
from hyperrec.tasks import CompiledTask


def require_agreement(ours: Mapping[str, str], leaders: Mapping[str, str]) -> None:
    """What pretrained models compute may differ in its last digits between machines."""
    exact = (key for key in ours if key not in ("the items' text", "the reviews", "the backbone"))
    if different := [key for key in exact if ours[key] != leaders.get(key)]:
        raise HyperrecError(f"the processes of this training differ in {listing(different, 3)}")


def identity_of(
    recipe: Recipe,
    seed: int,
    split: Split,
    compiled: list[CompiledTask],
    pretrained: Pretrained,
    plugins: Sequence[Plugin],
    start: Mapping[str, torch.Tensor],
) -> dict[str, str]:
    """Everything that the result depends on, for `resume` to compare."""

    def digest(*arrays: np.ndarray | None) -> str:
        summed = hashlib.sha256()
        for array in arrays:
            summed.update(b"" if array is None else np.ascontiguousarray(array).data)
        return summed.hexdigest()[:16]

    data, text = split.data, pretrained.text
    backbone = pretrained.backbone.weights if pretrained.backbone else {}
    reviews = []
    if corpus := pretrained.reviews:
        rows = hash_pandas_object(data.interactions[["rating", "review"]]).to_numpy()
        reviews = [rows, corpus.labels.cpu().numpy(), corpus.tokens.means.cpu().numpy()]
    tables = [data.interactions, *data.nodes.values(), *data.tables.values()]
    encodes = any(plugin.kind == "encoder" for plugin in plugins)
    columns = [hash_pandas_object(t.astype("str")).to_numpy() for t in tables if encodes]
    names = [data.scenarios, *(v.ids.tolist() for v in data.vocabularies.values())]
    ids = [np.frombuffer("\n".join(its).encode(), np.uint8) for its in names]
    members = [array for c in compiled for array in vars(c.whole).values()]
    return {
        "the version of hyperrec": __version__,
        "the recipe": recipe.name,
        **{key: str(value) for key, value in flatten(recipe.model_dump()).items()},
        "the seed": str(seed),
        "the data": digest(data.user_num, data.item_num, data.scenario_num, *ids),
        "the split": f"{split.seed} {split.repeats} {digest(split.part)}",
        "the tasks": f"{[(c.task.name, c.task.pretrain) for c in compiled]} {digest(*members)}",
        "the plug-ins": str([plugin.record() for plugin in plugins]),
        "the columns that an encoder may read": digest(*columns),
        "the items' text": digest(None if text is None else text.numpy()),
        "the reviews": digest(*reviews),
        "the backbone": digest(*(backbone[name].numpy() for name in sorted(backbone))),
        "the warm start": digest(*(tensor.cpu().numpy() for tensor in start.values())),
    }
