"""A folder of vectors for other programs. With its manifest, written last, it is whole."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from hyperrec import __version__
from hyperrec.data import Vocabulary
from hyperrec.errors import HyperrecError, listing
from hyperrec.files import checksum, seal, settle, sole_writer, staged
from hyperrec.run.formats import FORMATS

MANIFEST = "manifest.json"
_FORMAT = 1
_ROTATION = "rotation.npy"


class Embeddings(NamedTuple):
    """Some nodes' IDs, and their vectors as [nodes, d]."""

    ids: pd.Index
    vectors: np.ndarray
    unplaced: int = 0
    """How many are only the average, or the fallback."""


def write_export(
    folder: Path,
    format: str,
    sets: Mapping[str, Embeddings],
    seen: pd.DataFrame,
    facts: dict[str, Any],
    turn: np.ndarray | None,
) -> list[Path]:
    """Returns the file of each set's vectors. Only what an earlier export wrote is replaced."""
    if format not in FORMATS:
        raise HyperrecError(f"an export's format is one of {listing(FORMATS)}, not {format!r}")
    form = FORMATS[format]
    files = {name: [name + ending for ending in form.endings] for name in sets}
    space = hashlib.sha256()
    for node in ("user", "item"):
        space.update(np.ascontiguousarray(sets[node].vectors).data)
    manifest: dict[str, Any] = {
        "hyperrec": __version__,
        "format_version": _FORMAT,
        "format": format,
        "dimension": sets["item"].vectors.shape[1],
        "metric": "dot",
        **facts,
        "space": space.hexdigest()[:16],
        "vectors": {
            name: {"files": files[name], **_census(name, its)} for name, its in sets.items()
        },
        "seen": form.seen,
    }
    ours = {
        form.seen,
        *(file for its in files.values() for file in its),
        *[_ROTATION] * (turn is not None),
    }
    with sole_writer(folder):
        settle(folder, MANIFEST)
        earlier = read_manifest(folder)
        written = _written(folder, earlier) if earlier else {}
        for name in sorted(ours - written.keys()) if earlier else [MANIFEST, *sorted(ours)]:
            if os.path.lexists(path := folder / name):
                raise HyperrecError(
                    f"{path} exists and is not an earlier export as it was written; "
                    "choose another folder, or delete the file"
                )
        # Other formats of the same vectors stay. Those of other vectors would be taken for these.
        kept = written if earlier and earlier["space"] == manifest["space"] else {}
        manifest["files"] = sorted({*ours, *kept})
        with staged(folder, MANIFEST, outdated=written.keys() - manifest["files"]) as staging:
            for name, (ids, vectors, _) in sets.items():
                form.write(ids, vectors, *(staging / file for file in files[name]))
            form.write_seen(seen, staging / form.seen)
            if turn is not None:
                np.save(staging / _ROTATION, turn)
            manifest["checksums"] = kept | {name: checksum(staging / name) for name in sorted(ours)}
            seal(staging / MANIFEST, json.dumps(manifest, indent=1))
    return [folder / its[0] for its in files.values()]


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """`None` if there is none, or if it is another program's."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        plain = all(Path(name).name == name for name in manifest["files"])
        return manifest if plain and {"hyperrec", "space", "vectors"} <= manifest.keys() else None
    except OSError, ValueError, KeyError, TypeError:
        return None


def read_items(folder: Path) -> Embeddings:
    """The items' vectors of the export in `folder`. A damaged one is refused."""
    manifest = read_manifest(folder) or {"format": "parquet"}
    format = manifest["format"]
    paths = [folder / f"item{ending}" for ending in FORMATS[format].endings]
    try:
        _require_intact(manifest, *paths)
        ids, vectors = FORMATS[format].read(*paths)
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        raise HyperrecError(f"{folder} is neither a run nor a whole export: {error}") from None
    return Embeddings(pd.Index(ids, dtype="str"), vectors)


def read_rotation(folder: Path) -> np.ndarray | None:
    """The [d, d] matrix by which that export was aligned, or `None` if it was not."""
    manifest = read_manifest(folder)
    if not (manifest and manifest["aligned"]):
        return None
    _require_intact(manifest, folder / _ROTATION)
    return np.load(folder / _ROTATION)


def rotation(
    new: Embeddings, old: Embeddings, earlier: np.ndarray | None
) -> tuple[np.ndarray, dict[str, Any]]:
    """The orthogonal matrix that brings the shared items closest to their old vectors.

    If the `earlier` one, or none, already brings them there, as after an update, it is that.
    """
    if (widths := (new.vectors.shape[1], old.vectors.shape[1]))[0] != widths[1]:
        raise HyperrecError("cannot align vectors of width {} to those of {}".format(*widths))
    rows = Vocabulary(old.ids).nums(new.ids)
    x, y = new.vectors[rows >= 0].astype(float), old.vectors[rows[rows >= 0]].astype(float)
    if not len(x):
        raise HyperrecError("cannot align to vectors that share no item with these")
    left, _, right = np.linalg.svd(x.T @ y)
    turn = np.eye(len(left)) if earlier is None else earlier
    if not np.allclose(x @ turn, y, rtol=1e-6, atol=1e-9):
        turn = left @ right
    turn, lengths = turn.astype(np.float32), np.linalg.norm(x, axis=1) * np.linalg.norm(y, axis=1)
    cosines = ((x @ turn) * y).sum(1) / lengths.clip(1e-12)
    return turn, {"shared_items": len(x), "mean_cosine": float(cosines.mean())}


def _census(name: str, embeddings: Embeddings) -> dict[str, int]:
    vectors = np.ascontiguousarray(embeddings.vectors)
    if not np.isfinite(vectors).all():
        raise HyperrecError(f"some vectors of {name} are not finite; the run is damaged")
    rows = pd.Series([hashlib.sha1(row).digest() for row in vectors])
    return {
        "count": len(vectors),
        "zero": int((~vectors.any(1)).sum()),
        "unplaced": embeddings.unplaced,
        "indistinguishable": int(rows.duplicated(keep=False).sum()),
    }


def _written(folder: Path, manifest: dict[str, Any]) -> dict[str, str]:
    """The checksum of each file that is still as the export of this manifest wrote it."""
    found = {n: checksum(folder / n) for n in manifest["files"] if (folder / n).is_file()}
    return {name: its for name, its in found.items() if _agrees(manifest, name, its)}


def _require_intact(manifest: dict[str, Any], *paths: Path) -> None:
    for path in paths:
        if not _agrees(manifest, path.name, checksum(path)):
            raise HyperrecError(f"{path} is damaged: its checksum is not the one in {MANIFEST}")


def _agrees(manifest: dict[str, Any], name: str, found: str) -> bool:
    """A manifest without checksums vouches for a file by its name alone."""
    return manifest.get("checksums", {}).get(name, found) == found
