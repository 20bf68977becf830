"""Nested mappings, and flat ones whose keys are paths."""

from collections.abc import Mapping
from typing import Any


def merge_into(tree: dict[str, Any], path: list[str], value: Any) -> None:
    """Set `value` at a path of keys in `tree`. A mapping is merged with what is there."""
    key, *rest = path
    if not rest and not isinstance(value, Mapping):
        tree[key] = value
        return
    if not isinstance(tree.get(key), dict):
        tree[key] = {}
    if rest:
        merge_into(tree[key], rest, value)
    else:
        for name, inner in value.items():
            merge_into(tree[key], [name], inner)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """From `{"a": {"b": 1}}` to `{"a.b": 1}`, with `prefix` before each key."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        nested = isinstance(value, Mapping) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def under[T](prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    """Those whose keys start with `prefix/`, without it."""
    start = f"{prefix}/"
    return {key.removeprefix(start): x for key, x in values.items() if key.startswith(start)}


def within[T](prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    """The values with `prefix/` before each key. `under` takes it off again."""
    return {f"{prefix}/{key}": x for key, x in values.items()}


def merged(*trees: Mapping[str, Any]) -> dict[str, Any]:
    """A new tree with the leaves of all."""
    tree: dict[str, Any] = {}
    for key, value in (pair for other in trees for pair in other.items()):
        merge_into(tree, [key], value)
    return tree
