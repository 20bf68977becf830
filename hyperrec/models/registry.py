"""Encoders by name. The built-in ones are the plug-ins that `hyperrec.encoders` holds."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from hyperrec.errors import HyperrecError, listing
from hyperrec.plugins import Kind, Plugin, marked_in


@cache
def built_in() -> list[Plugin]:
    """The encoders that the modules and the packages of `hyperrec.encoders` mark."""
    package = import_module("hyperrec.encoders")
    names = (f"{package.__name__}.{module.name}" for module in iter_modules(package.__path__))
    found = marked_in(value for name in names for value in vars(import_module(name)).values())
    return [plugin for plugin in found if isinstance(plugin, Plugin)]


def known(kind: Kind, plugins: Sequence[Plugin] = ()) -> dict[str, Plugin]:
    """By name, the built-in plug-ins of a kind, and the user's among `plugins`."""
    return {plugin.name: plugin for plugin in (*built_in(), *plugins) if plugin.kind == kind}


def chosen(setting: str, name: str, kind: Kind, plugins: Sequence[Plugin] = ()) -> Plugin:
    """The plug-in that a setting names. An unknown name is refused, with those that exist."""
    if name not in (choices := known(kind, plugins)):
        raise HyperrecError(f"{setting} is one of {listing(sorted(choices), 20)}, not {name!r}")
    return choices[name]
