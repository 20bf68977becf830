"""Which version of a text model is meant. `NAME@REVISION` names one that cannot change."""

import hashlib
import os
import re
from functools import cache
from itertools import product
from pathlib import Path

from hyperrec.errors import HyperrecError

_COMMIT = re.compile(r"[0-9a-f]{40}")
_OF_A_FOLDER = "sha256-"


def name_and_revision(model: str) -> tuple[str, str | None]:
    """Split `NAME@REVISION`. The revision is None if `model` gives none."""
    if os.path.isdir(model) or not (parts := re.fullmatch(r"(.+)@([\w.-]+)", model)):  # noqa: PTH112
        return model, None
    return parts[1], parts[2]


def resolve_revision(name: str, revision: str | None) -> str:
    """The commit of a model on the hub, or the digest of a folder's files.

    Args:
        name: the model's name on the Hugging Face hub, or its folder.
        revision: a branch, a tag or a commit; or the digest that the folder must have. With None,
            the model is taken as it is now.
    """
    if Path(name).is_dir():
        digest = _folder_digest(Path(name))
        if revision not in (None, digest):
            raise HyperrecError(
                f"the text model in the folder {name!r} has changed since revision {revision}; "
                f"restore its files, or train again with model.text_model={name}@{digest}"
            )
        return digest
    if revision and revision.startswith(_OF_A_FOLDER):
        raise FileNotFoundError("there is no such folder")
    return revision if revision and _COMMIT.fullmatch(revision) else _commit(name, revision)


def _commit(name: str, revision: str | None) -> str:
    """The hub's client keeps a file under its commit, and answers from there when offline."""
    from huggingface_hub import hf_hub_download

    # sentence-transformers has its own short names and cache, and a static model has no config.
    repos = [name] if "/" in name else [name, f"sentence-transformers/{name}"]
    caches = dict.fromkeys([None, os.environ.get("SENTENCE_TRANSFORMERS_HOME")])
    errors = []
    for repo, file, folder in product(repos, ("config.json", "modules.json"), caches):
        try:
            path = hf_hub_download(repo, file, revision=revision, cache_dir=folder)
        except Exception as error:  # their common base differs between the client's versions
            errors.append(error)
        else:
            return Path(path).parent.name
    raise errors[0]


def _folder_digest(folder: Path) -> str:
    """By contents, so that a copy counts as the same. Hidden files, such as git's, are left out."""
    summed = hashlib.sha256()
    for name in sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*")):
        if (file := folder / name).is_file() and "/." not in f"/{name}":
            stat = file.stat()
            version = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            summed.update(os.fsencode(name) + _file_digest(file.resolve(), version))
    return _OF_A_FOLDER + summed.hexdigest()[:16]


@cache
def _file_digest(file: Path, version: tuple[int, ...]) -> bytes:
    """`version` only tells the cache when to read the file again."""
    with file.open("rb") as contents:
        return hashlib.file_digest(contents, "sha256").digest()
