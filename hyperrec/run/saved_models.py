"""A trained model as a run keeps it, and the same model built again from that."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import torch

from hyperrec.errors import HyperrecError
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.mappings import within
from hyperrec.models.base import GraphData, Model
from hyperrec.models.inference import Inference, NodeStates
from hyperrec.models.trainer import ModelTrainer, Trainer
from hyperrec.plugins import Plugin
from hyperrec.ranking.outputs import EVERYWHERE
from hyperrec.run.contents import Contents
from hyperrec.run.manifest import Layout, SavedModel
from hyperrec.run.recompiled import saved_tasks

_KINDS = {
    "fused": ("models.fused.model", "FusedModel", "FusedConfig"),
    "linear": ("models.linear", "LinearModel", "LinearConfig"),
    "format 3": ("run.migration", "Format3Model", "Format3Config"),
}
"""By a config's `kind`: a module, and in it the classes of the model and of its config."""


def weights_of(
    trainer: Trainer, served: Mapping[str, Inference]
) -> tuple[dict[str, np.ndarray], dict[str, SavedModel], Layout]:
    """Each weight once, what rebuilds the models that serve, and where a warm start looks."""
    if not isinstance(trainer, ModelTrainer):
        return {}, {}, Layout()
    model, prefix = trainer.model, {module: f"{name}." for name, module in trainer.named_modules()}
    models = {
        key: SavedModel(config=its.model.config.model_dump(mode="json"), prefix=prefix[its.model])
        for key, its in served.items()
    }
    kept = prefix[model], *(its.prefix for its in models.values())
    name_of, tied = dict[torch.Tensor, str](), {}
    for name, tensor in trainer.state_dict(keep_vars=True).items():
        if name.startswith(kept) and name_of.setdefault(tensor, name) != name:
            tied[name] = name_of[tensor]
    layout = Layout(
        id_tables={node: name_of[table.weight] for node, table in model.id_tables().items()},
        hyperedge_tables={task: name_of[x] for task, x in model.hyperedge_tables().items()},
        parts={name: [name_of[x] for x in part] for name, part in model.parts().items()},
        tied=tied,
    )
    return {name: x.detach().cpu().numpy() for x, name in name_of.items()}, models, layout


def state_arrays(served: Mapping[str, Inference]) -> dict[str, np.ndarray]:
    """Each model's `NodeStates`, less the items' vectors, which are among the outputs anyway."""
    arrays: dict[str, np.ndarray] = {}
    for key, inference in served.items():
        states = inference.states.arrays()
        arrays |= within(f"states/{key}", {n: x for n, x in states.items() if n != "items"})
    return arrays


def rebuilt_model(contents: Contents, key: str, plugins: Sequence[Plugin] = ()) -> Model:
    """The run's model under that key, in evaluation mode. `plugins` are the user's, if any."""
    manifest, weights = contents.manifest, contents.arrays["weights"]
    if not manifest.models:
        raise HyperrecError(
            f"this run, of hyperrec {manifest.hyperrec}, kept too little to read new histories "
            "or to place new items; train it again, with --warm-start"
        )
    saved = manifest.models[key]
    home, *names = _KINDS[saved.config["kind"]]
    kind, config = (getattr(import_module(f"hyperrec.{home}"), name) for name in names)
    with torch.random.fork_rng([]):  # the caller's random numbers stay as they are
        model = kind(config(**saved.config), plugins)
    names = [name for name in (*weights, *manifest.layout.tied) if name.startswith(saved.prefix)]
    state = {
        name.removeprefix(saved.prefix): torch.from_numpy(
            weights[manifest.layout.tied.get(name, name)]
        )
        for name in names
    }
    try:  # a plug-in that was not given has weights and no module
        missing = model.load_state_dict(state, strict=False, assign=True).missing_keys
    except RuntimeError as error:
        missing = str(error).splitlines()[1:]
    if missing:
        raise HyperrecError(f"a plug-in does not fit the run's weights: {missing[0].strip()}")
    return model.eval()


def restored(contents: Contents, key: str, plugins: Sequence[Plugin] = ()) -> Inference:
    """That model, beside the states that it left of the nodes."""
    model, outputs = rebuilt_model(contents, key, plugins), contents.arrays["outputs"]
    items = outputs["nodes/item" if key == EVERYWHERE else f"scenario_items/{key}"]
    states = NodeStates.of(contents.output_group(f"states/{key}") | {"items": items})
    return Inference(model, states, _graphs_of(contents))


def _graphs_of(contents: Contents) -> Callable[[], Any]:
    return lambda: GraphData(TypedHypergraph(saved_tasks(contents), torch.device("cpu")))
