"""Typed settings, from TOML files and dotted keys, with one-line errors."""

import tomllib
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from hyperrec.errors import HyperrecError, listing
from hyperrec.mappings import flatten, merge_into


class Settings(BaseModel):
    """The base of all settings. They are frozen, and refuse unknown keys, NaN and infinity."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str) -> Self:
        """Defaults overridden by `values`, whose keys may be nested or dotted."""
        tree = cls().model_dump()
        known = flatten(tree)
        for key, value in values.items():
            merge_into(tree, key.split("."), value)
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


def listed(names: list[str] | str, known: Container[str]) -> list[str]:
    """A setting that is a list, or names joined by commas. A known name may hold a comma."""
    if isinstance(names, str):
        return [names] if names in known else [name.strip() for name in names.split(",")]
    return names


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file's contents. Invalid text raises a `HyperrecError` that names the file."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HyperrecError(f"{path} is not valid TOML: {error}") from None
