"""What each task is worth: a study of one recipe without it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from hyperrec.data import Dataset, Part
from hyperrec.data.histories import spared
from hyperrec.errors import HyperrecError
from hyperrec.experiments.scores import ALL, check_metrics
from hyperrec.experiments.statistics import estimate, holm
from hyperrec.experiments.study import scored, seeds_of
from hyperrec.experiments.variants import Bench, Variant
from hyperrec.recipes import DEFAULT
from hyperrec.run.tables import write_table
from hyperrec.tasks import compile_tasks


def ablate(
    data: Dataset | str | PathLike[str],
    recipe: str | PathLike[str] | None = None,
    *,
    only: Sequence[str] | str = (),
    shuffle: bool = False,
    seeds: int | Iterable[int] = 3,
    metric: str = "ndcg@10",
    **options: Any,
) -> pd.DataFrame:
    """Measure what each task is worth, by training a recipe with all tasks and without each.

    The gains are measured on the half of the validation users that model selection leaves out.

    Args:
        data: a `Dataset`, or a path for `hr.load`.
        recipe: a name or a TOML file; `fused` by default. It must be one that reads tasks.
        only: the names of the tasks or plug-ins to judge; by default all tasks.
        shuffle: also give the gain over the same task with its memberships shuffled.
        seeds: their number, or the seeds themselves.
        metric: the validation metric in which gains are measured.
        options: those of `Bench`: `out`, `settings`, `tasks`, `plugins`, `split` and more.

    Returns:
        A row for each `task`, the most useful first: its `gain`, the 95% interval from `low` to
        `high`, and `p_holm`, the p-value after Holm's correction. With `shuffle`, the four are
        there again with the prefix `shuffled_`. With `out`, the table is also in `ablation.csv`.

    Example:
        >>> gains = hr.ablate(data, only="item.genre", seeds=1, settings=quick, verbose=False)
        >>> gains["task"].tolist(), gains.columns.tolist()
        (['item.genre'], ['task', 'gain', 'low', 'high', 'p_holm'])
    """
    bench, whole, chosen = (
        Bench(data, **options),
        Variant(recipe or DEFAULT, {"train.spare_half": True}),
        seeds_of(seeds),
    )
    if len(np.unique(bench.data.user_num[bench.split.rows(Part.VALID)])) == 1:
        raise HyperrecError("only one user has validation rows, which is too few to judge by")
    (metric,) = check_metrics(metric)
    names = [only] if isinstance(only, str) else list(dict.fromkeys(only))
    if not (names := names or [c.task.name for c in compile_tasks(bench.tasks, bench.split)[0]]):
        raise HyperrecError("the data has no task but the interactions, so there is none to ablate")
    controls = {"": {f"without {name}": replace(whole, without=[name]) for name in names}}
    if shuffle:
        controls["shuffled_"] = {f"shuffled {n}": replace(whole, shuffled=[n]) for n in names}
    bench.check([variant for group in controls.values() for variant in group.values()], "valid")

    def values(name: str, variant: Variant) -> tuple[np.ndarray, np.ndarray]:
        slices = [s.slices[ALL] for s in scored(bench, name, variant, chosen, "valid", [metric])]
        # Each task brings a weight, and would seem to gain on the users that it was fitted to.
        kept = spared(slices[0].user)
        return np.stack([its.values[metric][kept] for its in slices]), slices[0].user[kept]

    full, user = values("all tasks", whole)
    table = pd.DataFrame({"task": names})
    for prefix, variants in controls.items():
        gains = np.array([estimate(full, user, values(*named)[0]) for named in variants.items()])
        gains[:, -1] = holm(gains[:, -1])
        table[[prefix + name for name in ("gain", "low", "high", "p_holm")]] = gains
    table = table.sort_values("gain", ascending=False, ignore_index=True)
    if bench.out:
        write_table(table, bench.out / "ablation.csv")
    return table
