"""Typed settings, from TOML files and dotted keys, with one-line errors."""

import tomllib
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from hyperrec.errors import HyperrecError, listing

_T = TypeVar("_T")


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str) -> Self:
        """Defaults overridden by `values`, whose keys may be nested or dotted."""
        tree = cls().model_dump()
        known = flatten(tree)
        for key, value in values.items():
            _merge(tree, key.split("."), value)
        try:
            return cls.model_validate(tree)
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                raise HyperrecError(
                    f"{source} has no setting {key!r}; it has {listing(known, most=40) or 'none'}"
                ) from None
            if not key:  # a rule over several settings
                raise HyperrecError(f"{source}: {fault['ctx']['error']}") from None
            raise HyperrecError(f"{source}: {key}={fault['input']!r}: {fault['msg']}") from None


def _merge(tree: dict[str, Any], path: list[str], value: Any) -> None:
    key, *rest = path
    if not rest and not isinstance(value, Mapping):
        tree[key] = value
        return
    if not isinstance(tree.get(key), dict):
        tree[key] = {}
    if rest:
        _merge(tree[key], rest, value)
    else:
        for name, inner in value.items():
            _merge(tree[key], [name], inner)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        nested = isinstance(value, Mapping) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def under(prefix: str, values: Mapping[str, _T]) -> dict[str, _T]:
    """Those whose keys start with `prefix/`, without it."""
    start = f"{prefix}/"
    return {key.removeprefix(start): x for key, x in values.items() if key.startswith(start)}


def within(prefix: str, values: Mapping[str, _T]) -> dict[str, _T]:
    return {f"{prefix}/{key}": x for key, x in values.items()}


def merged(*trees: Mapping[str, Any]) -> dict[str, Any]:
    """A new tree with the leaves of all."""
    tree: dict[str, Any] = {}
    for key, value in (pair for other in trees for pair in other.items()):
        _merge(tree, [key], value)
    return tree


def listed(names: list[str] | str, known: Container[str]) -> list[str]:
    """A setting that is a list, or names joined by commas. A known name may hold a comma."""
    if isinstance(names, str):
        return [names] if names in known else [name.strip() for name in names.split(",")]
    return names


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise HyperrecError(f"{path} is not valid TOML: {error}") from None
