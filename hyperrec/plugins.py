"""A user's own convolutions, encoders and losses, and the files that hold them."""

import hashlib
import inspect
import json
import linecache
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import (
    AbstractContextManager,
    contextmanager,
    nullcontext,
    redirect_stdout,
    suppress,
)
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any, Literal

import numpy as np
import pandas as pd

from hyperrec.errors import HyperrecError
from hyperrec.files import checksum_of
from hyperrec.tasks import Task
from hyperrec.tasks.dependencies import Dependencies
from hyperrec.tasks.user_files import describe_failure, run_file

_MARK = "_hyperrec_plugin"
type Kind = Literal["convolution", "encoder", "history encoder", "loss"]


class _Blamed(HyperrecError):
    """It names its plug-in already."""


@dataclass(eq=False)
class Plugin:
    """A function or a class that one of the decorators here has marked."""

    kind: Kind
    name: str
    function: Callable[..., Any]
    target: str | None = None
    """An encoder's node type, or a loss's task."""
    source: str = field(init=False, repr=False, default="")
    """A digest of its code and of the values it holds, by which a resumed run notices a change."""
    dependencies: Dependencies = field(init=False, repr=False, default_factory=Dependencies)
    """Likewise the modules that it imports, and the files that it has read so far."""

    def __post_init__(self) -> None:
        if self.is_built_in:
            return
        held, literals, homes = _held_by(self.function)
        files = sorted({self._file or "", _caller().f_code.co_filename, *homes})
        for file in files:
            linecache.checkcache(file)
        code = sorted("".join(linecache.getlines(file)) for file in files)
        described = repr([code, [*map(_described, held)]])
        self.source = hashlib.sha256(described.encode()).hexdigest()[:16]

        for file in files:
            self.dependencies.leave_out(file)
            self.dependencies.add_imports(file)
        for value in [*held, *literals]:
            if isinstance(value, str | PathLike):  # native code opens its files unseen
                for folder in (Path(), *(Path(file).parent for file in files)):
                    self.dependencies.add(folder / value)
            elif isinstance(value, ModuleType):  # which another cell of a notebook may import
                self.dependencies.add_module(value.__name__)
            else:
                self.dependencies.add_module(getattr(value, "__module__", None) or "")

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        with self.blamed():
            return self.function(*arguments, **keywords)

    @property
    def is_built_in(self) -> bool:
        """Whether it is one of the encoders that come with hyperrec."""
        module = getattr(self.function, "__module__", "")
        return self.kind != "convolution" and module.startswith("hyperrec.encoders.")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Around the user's code, so that its failure is one line and its printing no result."""
        if self.is_built_in:
            yield
            return
        try:
            with redirect_stdout(sys.stderr), self.dependencies.watching():
                yield
        except Exception as error:
            if isinstance(error, _Blamed):
                raise
            cause = describe_failure(error, self._file)
            raise _Blamed(f"the {self.kind} {self.name} failed with {cause}") from error

    def record(self) -> dict[str, str | None]:
        """Its entry in a run's manifest."""
        return {"kind": self.kind, "name": self.name, "target": self.target, "source": self.source}

    @property
    def _file(self) -> str | None:
        function = self.function
        method = "read" if self.kind == "history encoder" else "forward"
        code = getattr(getattr(function, method, function), "__code__", None)
        return code and code.co_filename


type Addition = Plugin | Task | type | str | PathLike[str]


def convolution(build: Callable[[int, int], Any] | None = None, *, name: str | None = None) -> Any:
    """Mark a convolution, for `model.conv` to pick.

    Args:
        build: a class or a function from `(in_dim, out_dim)` to a module. That takes `(x, graph)`,
            where `x` is [nodes, in_dim], and returns [nodes, out_dim].
        name: by default that of `build`.

    Returns:
        The caller's own class, so that `super` and subclasses work, or else a `Plugin`.

    Example:
        >>> @hr.convolution
        ... class TwoMeans(torch.nn.Linear):
        ...     def forward(self, x, graph):
        ...         return super().forward(graph.to_nodes(graph.to_edges(x)))
        >>> run = hr.fit(data, plugins=[TwoMeans], settings=quick, verbose=False)
        >>> "the convolution TwoMeans is plugged in" in run.manifest.notes
        True
    """
    if build is None:
        return lambda build: _mark("convolution", build, name)
    return _mark("convolution", build, name, in_place=name is None)


def encoder(node: str, *, name: str | None = None) -> Callable[[Any], Any]:
    """Mark an encoder of nodes, whose result is added to their features.

    Args:
        node: `item` or `user`.
        name: by default that of the function or the class.

    Returns:
        A decorator. It takes a subclass of `hr.encoders.NodeEncoder`, or a function from
        `(train, dim)` to a frame of numbers indexed by ID, to an array of [nodes, any width], or to
        a module from the nodes' numbers to [nodes, dim].

    Example:
        >>> @hr.encoder(node="item")
        ... def sales(train, dim):
        ...     return train.interactions.groupby("item").size()
        >>> run = hr.fit(data, plugins=[sales], settings=quick, verbose=False)
        >>> "the encoder sales is plugged in" in run.manifest.notes
        True
    """
    if node not in ("user", "item"):
        raise HyperrecError('@hr.encoder needs node="item" or node="user"')
    return lambda build: _mark("encoder", build, name, node)


def history_encoder(build: type | None = None, *, name: str | None = None) -> Any:
    """Mark an encoder of histories, for `model.sequence` to pick.

    Args:
        build: a subclass of `hr.encoders.HistoryEncoder`, which has an example.
        name: by default that of the class.

    Returns:
        The class. If `model.sequence` is unset, a training that is given it uses it.
    """
    if build is None:
        return lambda build: history_encoder(build, name=name)
    if not isinstance(build, type):
        raise HyperrecError("@hr.history_encoder marks a subclass of hr.encoders.HistoryEncoder")
    return _mark("history encoder", build, name)


def loss(task: str, *, name: str | None = None) -> Callable[[Callable[..., Any]], Plugin]:
    """Mark a task's objective, in place of hyperedge prediction.

    Args:
        task: the task's name.
        name: by default that of the function.

    Returns:
        A decorator of a function from `(nodes, hyperedges, graph)` to a tensor of one number. The
        first two are [nodes, d] and [hyperedges, d], and `graph` has the memberships between them.

    Example:
        >>> @hr.loss(task="item.genre")
        ... def close_to_the_genre(nodes, hyperedges, graph):
        ...     return (nodes[graph.node] - hyperedges[graph.hyperedge]).square().mean()
        >>> run = hr.fit(data, plugins=[close_to_the_genre], settings=quick, verbose=False)
        >>> run.manifest.chosen["objectives"]
        ['item.genre']
    """
    if not isinstance(task, str):
        raise HyperrecError('@hr.loss needs a task\'s name, as in @hr.loss(task="item.brand")')
    return lambda function: Plugin("loss", name or function.__name__, function, task)


def _mark(
    kind: Kind, build: Any, name: str | None, target: str | None = None, in_place: bool = True
) -> Any:
    plugin = Plugin(kind, name or getattr(build, "__name__", kind), build, target)
    callers = isinstance(build, type) and build.__module__ == _caller().f_globals.get("__name__")
    if not (in_place and callers):
        return plugin
    setattr(build, _MARK, plugin)
    return build


def blamed(module: object) -> AbstractContextManager[None]:
    """As `Plugin.blamed`, if the class of `module` is a plug-in. Else it does nothing."""
    plugin = _marked(type(module))
    return plugin.blamed() if isinstance(plugin, Plugin) else nullcontext()


def marked_in(values: Iterable[object]) -> list[Task | Plugin]:
    """The tasks and the plug-ins among some values, each once."""
    return [*{id(its): its for its in map(_marked, values) if its}.values()]


def gather(additions: Addition | Iterable[Addition]) -> tuple[list[Task], list[Plugin]]:
    """The tasks and the plug-ins among some additions. A path is a Python file, which is run."""
    found: list[Any] = []
    for addition in (
        additions
        if isinstance(additions, Iterable) and not isinstance(additions, str)
        else [additions]
    ):
        if isinstance(addition, str | PathLike):
            with (read := Dependencies()).watching():
                defined = run_file(Path(addition))
            marked = [its for its in marked_in(defined) if not getattr(its, "is_built_in", False)]
            if not marked:
                raise HyperrecError(
                    f"{addition} defines no task and no plug-in; "
                    'put @hr.task(node="item") above a function'
                )
            for plugin in (its for its in marked if isinstance(its, Plugin)):
                plugin.dependencies.update(read)
            found += marked
        elif its := _marked(addition):
            found.append(its)
        else:
            raise HyperrecError(
                f"{addition!r} is no plug-in; mark it with hr.convolution, hr.encoder, "
                "hr.history_encoder or hr.loss"
            )
    plugins = [plugin for plugin in found if isinstance(plugin, Plugin)]
    names = [plugin.name for plugin in plugins]
    for name in (name for name in names if names.count(name) > 1):
        raise HyperrecError(f"two plug-ins are named {name}")
    return [task for task in found if isinstance(task, Task)], plugins


def _marked(value: object) -> Task | Plugin | None:
    if isinstance(value, type):
        return vars(value).get(_MARK)
    return value if isinstance(value, Task | Plugin) else None


def _caller() -> FrameType:
    """The user's code that is making a plug-in."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") == __name__:
        frame = frame.f_back
    return frame


def _held_by(function: Callable[..., Any]) -> tuple[list[Any], list[Any], set[str]]:
    """What a function or a class takes from outside, the literals in its code, and its files.

    It takes a `partial`'s arguments, defaults, a closure's variables and the globals that it names.
    Functions and classes of its own module are followed, since a notebook has them in other cells.
    """
    held = [*getattr(function, "args", ()), *getattr(function, "keywords", {}).values()]
    literals, files = list[Any](), set[str]()
    followed = [function := getattr(function, "func", function)]
    for owner in followed:
        parts = vars(owner).values() if isinstance(owner, type) else [owner]
        for part in filter(inspect.isfunction, parts):
            files.add(part.__code__.co_filename)
            held += part.__defaults__ or ()
            for cell in part.__closure__ or ():
                with suppress(ValueError):  # not yet assigned
                    held.append(cell.cell_contents)
            for code in _with_inner_code(part.__code__):
                names = (name for name in code.co_names if not name.startswith("__"))
                held += [part.__globals__[name] for name in names if name in part.__globals__]
                literals += code.co_consts
        for value in (its for its in held if inspect.isfunction(its) or isinstance(its, type)):
            if value.__module__ == getattr(function, "__module__", None) and value not in followed:
                followed.append(value)
    return held, literals, files


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _with_inner_code(inner)


def _described(value: Any) -> str:
    """Plain data and arrays by their contents. Anything else counts for nothing."""

    def contents(value: Any) -> str | None:
        if isinstance(value, pd.DataFrame | pd.Series):
            value = pd.util.hash_pandas_object(value.astype("str")).to_numpy()
        elif type(value).__name__ == "Tensor":
            value = value.detach().cpu().double().numpy()
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return checksum_of([value.tobytes()])
        return None

    try:
        return json.dumps(value, default=contents)
    except TypeError, ValueError:  # keys that JSON lacks, a cycle, or a sparse tensor
        return ""
