"""The files that a user's code depends on: the modules that it imports and the data it reads.

As with a compiler's list of headers, a run records the files that were used, and a later one checks
that they are unchanged. It need not read the same ones, as when the code keeps a cache of its own.
"""

import ast
import linecache
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import FrameType
from typing import Any

from hyperrec.files import checksum

FILES_READ = "the files that plug-ins read"
"""Their key in a training's identity. They are compared by `changed_files`, not by equality."""

_INSTALLED = [
    Path(place).resolve()
    for place in (Path(__file__).parents[1], sysconfig.get_path("stdlib"), "/proc", "/sys", "/dev")
]
_watching: list[Dependencies] = []


class Dependencies:
    """The checksum of each file, by its path. Files that the code itself writes do not count."""

    def __init__(self) -> None:
        self.checksums: dict[str, str] = {}
        self._left_out: set[str] = set()

    def add(self, file: str | os.PathLike[str]) -> None:
        """Anything but a file of the user's is passed over."""
        with suppress(OSError, ValueError):
            # Links are not resolved, so that one that is pointed elsewhere counts as a change.
            path = Path(file).absolute()
            known = str(path) in self.checksums or str(path) in self._left_out
            if not known and is_users_file(path):
                self._left_out.add(str(path))  # taking the checksum opens it again
                self.checksums[str(path)] = checksum(path)
                self._left_out.remove(str(path))

    def leave_out(self, file: str | os.PathLike[str]) -> None:
        """Never count this file, even if it has been added. The code writes it."""
        self._left_out.add(path := str(Path(file).absolute()))
        self.checksums.pop(path, None)

    def update(self, other: Dependencies) -> None:
        """Add the files of `other`. One that either has left out stays out."""
        self._left_out |= other._left_out
        merged = self.checksums | other.checksums
        self.checksums = {path: its for path, its in merged.items() if path not in self._left_out}

    def add_imports(self, file: str, package: str | None = None) -> None:
        """Add the loaded modules that a file or a notebook's cell imports, and theirs in turn."""
        for name in _imported_names(file, package):
            self.add_module(name)

    def add_module(self, name: str) -> None:
        """Add a loaded module's file, if it is the user's, and then the modules that it imports."""
        file = getattr(module := sys.modules.get(name), "__file__", None)
        if file and file not in self.checksums:
            self.add(file)
            if file in self.checksums:
                self.add_imports(file, getattr(module, "__package__", None))

    def current(self) -> dict[str, str]:
        """The checksums as of now. Files that the code reads later are added to the same dict."""
        paths, self.checksums = list(self.checksums), {}
        for path in paths:
            self.add(path)
        return self.checksums

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Add what Python opens or imports in the block. It does not see native code's files."""
        _install_hook()
        _watching.append(self)
        try:
            yield
        finally:
            _watching.remove(self)


def changed_files(
    before: Iterable[Mapping[str, str]], now: Iterable[Mapping[str, str]]
) -> list[str]:
    """The names of the files of `before` that have changed, from checksums by path.

    A file of the same name in `now` stands for one of them, so that a project may be moved.
    """
    found = {(Path(path).name, its) for files in now for path, its in files.items()}
    names, changed = {name for name, _ in found}, []
    for path, recorded in (pair for files in before for pair in files.items()):
        if (name := Path(path).name) in names:
            same = (name, recorded) in found
        else:
            same = Path(path).is_file() and checksum(Path(path)) == recorded
        if not same:
            changed.append(name)
    return list(dict.fromkeys(changed))


def is_users_file(path: Path) -> bool:
    """Whether it is a file, and no part of Python, of a library or of a bytecode cache."""
    return not _is_installed(str(path)) and "__pycache__" not in path.parts and path.is_file()


@cache
def _is_installed(file: str) -> bool:
    """Whether it is part of Python, of hyperrec, of an installed library or of the kernel."""
    path = Path(file).resolve()
    in_a_library = {"site-packages", "dist-packages"} & {*path.parts}
    return bool(in_a_library) or any(map(path.is_relative_to, _INSTALLED))


def _imported_names(file: str, package: str | None) -> Iterator[str]:
    with suppress(SyntaxError, ValueError, ImportError):  # such as a compiled module
        linecache.checkcache(file)
        for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                base = []
                if isinstance(node, ast.ImportFrom):
                    base = resolve_name("." * node.level + (node.module or ""), package).split(".")
                for alias in node.names:
                    parts = base + alias.name.split(".")
                    yield from (".".join(parts[: n + 1]) for n in range(len(parts)))


@cache
def _install_hook() -> None:
    """Once, since Python cannot remove an audit hook."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watching or event not in ("open", "exec", "sqlite3.connect"):
        return
    file = getattr(arguments[0], "co_filename", None) if event == "exec" else arguments[0]
    if isinstance(file, str | bytes | os.PathLike) and not _in_a_librarys_import(sys._getframe()):
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            _watching[-1].leave_out(os.fsdecode(file))
        else:
            _watching[-1].add(os.fsdecode(file))


def _in_a_librarys_import(frame: FrameType | None) -> bool:
    """What a library reads as it loads, such as a cache of fonts, belongs to the machine."""
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if not (frame and frame.f_back and "importlib" in frame.f_back.f_code.co_filename):
        return False  # the main program, which a library may have started
    return _is_installed(frame.f_code.co_filename)
