"""Graph learning on task hypergraphs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.5.0"

if TYPE_CHECKING:
    from hyperrec import encoders as encoders
    from hyperrec import interop as interop
    from hyperrec import nn as nn
    from hyperrec import tasks as tasks
    from hyperrec.data import Dataset as Dataset
    from hyperrec.data import load as load
    from hyperrec.encoders.mpt.backbone import pretrain_mpt as pretrain_mpt
    from hyperrec.errors import HyperrecError as HyperrecError
    from hyperrec.experiments.ablate import ablate as ablate
    from hyperrec.experiments.comparison import compare as compare
    from hyperrec.experiments.report import report as report
    from hyperrec.experiments.study import study as study
    from hyperrec.experiments.tune import tune as tune
    from hyperrec.experiments.variants import Variant as Variant
    from hyperrec.hypergraph import Hypergraph as Hypergraph
    from hyperrec.hypergraph import Hypergraphs as Hypergraphs
    from hyperrec.plugins import convolution as convolution
    from hyperrec.plugins import encoder as encoder
    from hyperrec.plugins import history_encoder as history_encoder
    from hyperrec.plugins import loss as loss
    from hyperrec.run.fit import fit as fit
    from hyperrec.run.graphs import hypergraphs as hypergraphs
    from hyperrec.run.run import Run as Run
    from hyperrec.run.run import load_run as load_run
    from hyperrec.run.update import update as update
    from hyperrec.tasks import Task as Task
    from hyperrec.tasks import default_tasks as default_tasks
    from hyperrec.tasks import task as task

# Names load on first use, so that `import hyperrec` does not wait for torch or pandas.
_HOMES = {
    "Dataset": "data",
    "load": "data",
    "HyperrecError": "errors",
    "Hypergraph": "hypergraph",
    "pretrain_mpt": "encoders.mpt.backbone",
    "fit": "run.fit",
    "Run": "run.run",
    "load_run": "run.run",
    "update": "run.update",
    "Task": "tasks",
    "default_tasks": "tasks",
    "task": "tasks",
    "compare": "experiments.comparison",
    "Variant": "experiments.variants",
    "study": "experiments.study",
    "ablate": "experiments.ablate",
    "tune": "experiments.tune",
    "report": "experiments.report",
    "Hypergraphs": "hypergraph",
    "hypergraphs": "run.graphs",
    "convolution": "plugins",
    "encoder": "plugins",
    "history_encoder": "plugins",
    "loss": "plugins",
}
_PACKAGES = ("encoders", "interop", "nn", "tasks")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"hyperrec.{name}")
    if name in _HOMES:
        return getattr(import_module(f"hyperrec.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'hyperrec' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_PACKAGES, "__version__"])
