"""From a problem and a recipe to an untrained fused model, and to the graphs that it reads."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from hyperrec.models.base import GraphData
from hyperrec.models.encoder import Setup
from hyperrec.models.fused.config import FusedConfig, TaskConfig
from hyperrec.models.fused.model import FusedModel
from hyperrec.models.fused.plan import Plan
from hyperrec.models.node_encoders import configure, configure_nodes
from hyperrec.models.plugged import conv_name
from hyperrec.models.problem import Problem
from hyperrec.plugins import blamed

if TYPE_CHECKING:
    from hyperrec.models.fused.recipe import FusedRecipe


class Built(NamedTuple):
    """A model with its data."""

    model: FusedModel
    graphs: GraphData
    history_inputs: Any
    """What the history encoder's `prepare` returned."""


def build_model(problem: Problem, recipe: FusedRecipe, plan: Plan, others: Sequence[str]) -> Built:
    """The model that a plan describes, on the problem's device.

    `others` names the node types beside the items that get ID tables.
    """
    settings, sizes = recipe.model, problem.graphs.sizes
    setup = Setup(problem, recipe, None, plan.dim, plan.layers, plan.dropout)
    encoders, setups = configure_nodes(recipe.encoders, setup)
    tasks = _tasks(problem, settings.fusion)
    history = configure(recipe.history_encoder(plan.sequence), setup)
    assert history is not None
    shared = "item" in [task.node for task in tasks] + [encoder.node for encoder in encoders]
    scenarios = len(problem.split.data.scenarios)
    config = FusedConfig(
        dim=plan.dim,
        nodes={node: sizes[node] for node in ("item", *others)},
        tasks=tasks,
        encoders=encoders,
        history=history[0],
        has_histories=plan.has_histories,
        reads_order=plan.reads_order,
        fusion=settings.fusion,
        conv=conv_name(settings.conv, problem.plugins),
        temperature=plan.temperature,
        dropout=plan.dropout,
        id_dropout=min(1.5 * plan.dropout, 0.9) if settings.ids and shared else 0,
        large_table=plan.large_table,
        scenarios=scenarios if settings.scenarios and scenarios > 1 else 0,
        distilled=settings.distil and problem.moments is not None,
        shuffle_histories=settings.shuffle == "sequence",
    )
    model = FusedModel(config, problem.plugins).to(problem.device)
    graphs = GraphData(problem.graphs, model.encoders.prepare(setups))
    with blamed(model.history):
        history_inputs = model.history.prepare(history[1])
    _mark_items(model, graphs, settings.ids)
    return Built(model, graphs, history_inputs)


def _tasks(problem: Problem, fusion: str) -> list[TaskConfig]:
    """The history encoder reads a user's interactions, so that a raw history loses nothing."""
    graphs, tasks = problem.graphs, []
    for name, task in graphs.tasks.items():
        if fusion != "none" and task.node in ("user", "item") and name != "user.interactions":
            from_events = name in graphs.from_events
            count = 0 if from_events else graphs.graph(name).num_hyperedges
            tasks.append(
                TaskConfig(name=name, node=task.node, num_hyperedges=count, from_events=from_events)
            )
    return tasks


def _mark_items(model: FusedModel, graphs: GraphData, all_have_ids: bool) -> None:
    """Set the masks `described` and `has_id` of the graphs."""
    described, has_id = graphs.described, graphs.warm
    for task in model.item_layers.given:
        described = described | graphs.hypergraphs.graph(task).covered
    for name, encoder in model.encoders.named("item"):
        if encoder.reads_events:
            continue
        if (summary := encoder.summary(graphs.inputs[name])) is None:
            described = described | True
            continue
        described = described | (known := summary.any(1).to(described))
        if not all_have_ids:
            _, kind, alike = summary.cpu().unique(dim=0, return_inverse=True, return_counts=True)
            has_id = has_id & (~known | (alike[kind] > 1).to(known))
    graphs.described, graphs.has_id = described, has_id
