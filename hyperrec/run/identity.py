"""What a training depends on, for `resume` and for the processes of `torchrun` to compare."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hyperrec import __version__
from hyperrec.data import Dataset, Split
from hyperrec.data.units import baskets
from hyperrec.digests import digest, digest_of_rows
from hyperrec.errors import HyperrecError, listing
from hyperrec.mappings import flatten
from hyperrec.models.encoder import Loaded
from hyperrec.plugins import Plugin
from hyperrec.recipes import Recipe
from hyperrec.tasks import CompiledTask
from hyperrec.tasks.dependencies import FILES_READ
from hyperrec.training.checkpoint import differences


def code_digest(package: Path) -> str:
    """Of hyperrec's source, less the commands and the experiments, which only call a training."""
    summed = hashlib.sha256()
    for name in sorted(file.relative_to(package).as_posix() for file in package.rglob("[!.]*.py")):
        if not name.startswith(("cli/", "experiments/")):
            summed.update(name.encode() + (package / name).read_bytes().replace(b"\r\n", b"\n"))
    return summed.hexdigest()[:16]


# Taken on import, so that an edit during a long study does not pass for the code that is running.
_CODE = code_digest(Path(__file__).parents[1])


def require_agreement(ours: Mapping[str, Any], leaders: Mapping[str, Any]) -> None:
    """Refuse to train with a first process whose identity is another."""
    # The leader's paths may be those of another machine.
    names = {Path(path).name for files in ours.get(FILES_READ, []) for path in files}
    shared = [
        {path: its for path, its in files.items() if Path(path).name in names}
        for files in leaders.get(FILES_READ, [])
    ]
    if different := differences({**leaders, FILES_READ: shared}, ours):
        raise HyperrecError(f"the processes of this training differ in {listing(different, 3)}")


def identity_of(
    recipe: Recipe,
    seed: int,
    split: Split,
    compiled: list[CompiledTask],
    loaded: Mapping[Plugin, Loaded],
    plugins: Sequence[Plugin],
    start: Mapping[str, np.ndarray],
) -> dict[str, Any]:
    """Everything that the result depends on, by the name that a message gives it.

    `start` holds the saved weights of the warm start, if there is one.

    Each value is text, but for the checksums under `FILES_READ`. Those go on growing while the
    plug-ins run, so a checkpoint or a manifest also has the files that were first read in training.
    """
    data = split.data
    tables = [data.interactions, *data.nodes.values(), *data.tables.values()]
    encodes = any(plugin.kind == "encoder" for plugin in plugins)
    columns = [table.astype("str") for table in tables if encodes]
    members = [array for c in compiled for array in vars(c.whole).values()]
    return {
        "the version of hyperrec": __version__,
        "the code of hyperrec": _CODE,
        "the recipe": recipe.name,
        **{key: str(value) for key, value in flatten(recipe.model_dump()).items()},
        "the seed": str(seed),
        "the data": _of_events(data),
        "the split": f"{split.seed} {split.repeats} {digest(split.part)}",
        "the tasks": f"{[(c.task.name, c.task.pretrain) for c in compiled]} {digest(*members)}",
        "the plug-ins": str([plugin.record() for plugin in plugins]),
        FILES_READ: [plugin.dependencies.current() for plugin in plugins if recipe.uses(plugin)],
        "the columns that an encoder may read": digest_of_rows(*columns),
        **{words: text for its in loaded.values() for words, text in its.identity.items()},
        "the warm start": digest(*(start[name] for name in sorted(start))),
    }


def _of_events(data: Dataset) -> str:
    names = [data.scenarios, *(v.ids.tolist() for v in data.vocabularies.values())]
    ids = [np.frombuffer("\n".join(its).encode(), np.uint8) for its in names]
    nums = data.user_num, data.item_num, data.scenario_num
    columns = ["timestamp", "position", "rating", "event", "session", *data.options.keep]
    meaning = data.feedback, data.weights, baskets(data)
    facts = digest_of_rows(data.interactions.filter(columns))
    return digest(*nums, *meaning, *ids, *data.listed.values()) + facts
