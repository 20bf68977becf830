"""What can be checked cheaply in a run without checksums, as those of formats 1 to 3 are."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from hyperrec.mappings import under


def signs_of_damage(
    counts: Mapping[str, int], arrays: Mapping[str, Mapping[str, np.ndarray]], nodes: pd.DataFrame
) -> Iterator[str]:
    """Where the files contradict each other, or hold zeros that no training leaves.

    `counts` are the manifest's of the nodes, and `arrays` and `nodes` as the files hold them.
    A missing array raises `KeyError`. Damage that leaves plausible numbers is not seen.
    """
    outputs, listed = arrays["outputs"], nodes["type"].value_counts()
    if any(listed.get(node, 0) != count for node, count in counts.items()):
        yield "nodes.parquet does not hold the nodes that run.json counts"

    histories = arrays["histories"]
    for name in sorted({"known", *(key.partition("/")[0] for key in histories)}):
        user, offsets, item = (histories[f"{name}/{part}"] for part in ("user", "offsets", "item"))
        everyone = name != "known" or np.array_equal(user, np.arange(counts["user"]))
        if not (everyone and _divides(offsets, len(user), item, counts["item"])):
            yield f"the {name} histories in histories.safetensors do not fit the run"
        if "prior" not in outputs and len(outputs[f"users/{name}"]) != len(user):
            yield f"outputs.safetensors and histories.safetensors differ in their {name} users"

    if "prior" in outputs:
        offsets, item = outputs["similarity/indptr"], outputs["similarity/indices"]
        fits = _divides(offsets, counts["item"], item, counts["item"])
        if not (fits and len(outputs["prior"]) == counts["item"] and outputs["prior"].any()):
            yield "the counts in outputs.safetensors do not fit the run"
        return
    if len(outputs["nodes/item"]) != counts["item"]:
        yield "outputs.safetensors does not hold the items that run.json counts"
    for group, averaged in (("nodes", "unplaced"), ("users", "fallback")):
        for name, vectors in under(group, outputs).items():
            if _has_a_hole(vectors.any(1) | outputs[f"{averaged}/{name}"]):
                yield f"many vectors of {group}/{name} in outputs.safetensors are zeroed"


def _divides(offsets: np.ndarray, rows: int, items: np.ndarray, num_items: int) -> bool:
    """Whether `offsets` cuts `items` into so many rows, of known items."""
    if len(offsets) != rows + 1 or offsets[0] != 0 or offsets[-1] != len(items):
        return False
    return bool((np.diff(offsets) >= 0).all() and ((items >= 0) & (items < num_items)).all())


def _has_a_hole(filled: np.ndarray) -> bool:
    """Whether a tenth of the rows, one after another, are not filled. A few may rightly be so."""
    longest = np.diff(np.flatnonzero(filled), prepend=-1, append=len(filled)).max() - 1
    return bool(longest > max(2, len(filled) // 10))
