"""What the calls of an open run share. Each part is laid out on its first use, and then kept."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hyperrec.data import Histories, Vocabulary
from hyperrec.data.dataset import ANY_SCENARIO, scenario_number
from hyperrec.errors import HyperrecError, listing
from hyperrec.plugins import Plugin
from hyperrec.ranking.outputs import EVERYWHERE, Outputs, Vectors
from hyperrec.run.contents import Contents
from hyperrec.run.export_folder import Embeddings
from hyperrec.run.requests import Requests

if TYPE_CHECKING:
    from hyperrec.models.encoder import Rate
    from hyperrec.run.serving import Serving


class Reader:
    """Looks things up in a run. Only `serving` and the encoders import torch, which is slow.

    Args:
        contents: the run.
        device: where to rank.
        plugins: the user's, for the models that need their code.
    """

    def __init__(self, contents: Contents, device: str, plugins: Sequence[Plugin]) -> None:
        self.contents, self.manifest = contents, contents.manifest
        self.device, self.plugins = device, plugins
        self._vocabularies: dict[str, Vocabulary] = {}
        self._outputs: dict[int, Outputs] = {}
        self._servings: dict[int, Serving] = {}

    def vocabulary(self, node: str) -> Vocabulary:
        """The IDs of a node type, in the order of their numbers."""
        if node not in self._vocabularies:
            nodes = self.contents.tables["nodes"]
            self._vocabularies[node] = Vocabulary(nodes["id"][nodes["type"] == node])
        return self._vocabularies[node]

    def nums(self, node: str, named: str | Iterable[str] | None) -> np.ndarray:
        """The distinct numbers of some IDs, or of all. An unknown one is refused."""
        if named is None:
            return np.arange(self.manifest.nodes[node])
        nums, unknown = self.vocabulary(node).look_up(named)
        if unknown:
            raise HyperrecError(f"the run knows no {node} {listing(map(repr, unknown))}")
        return pd.unique(nums)

    def scenario(self, name: str | None) -> int:
        """A scenario's number, or -1 for none. An unknown one is refused."""
        return ANY_SCENARIO if name is None else scenario_number(str(name), self.manifest.scenarios)

    def outputs(self, scenario: int = ANY_SCENARIO) -> Outputs:
        """The vectors or the counts, as they are in a scenario."""
        if scenario not in self._outputs:
            outputs = self.contents.outputs()
            adapts = isinstance(outputs, Vectors) and scenario != ANY_SCENARIO
            self._outputs[scenario] = outputs.within(scenario) if adapts else outputs  # type: ignore[union-attr]
        return self._outputs[scenario]

    def serving(self, scenario: int) -> Serving:
        """What ranks in a scenario."""
        from hyperrec.run.serving import Serving

        if scenario not in self._servings:
            given = self.outputs(scenario), scenario, self.device, self.plugins
            self._servings[scenario] = Serving(self.contents, *given)
        return self._servings[scenario]

    def embeddings(self, scenario: int) -> dict[str, Embeddings]:
        """By node type, all vectors in a scenario. A run that only counts is refused."""
        if not isinstance(outputs := self.outputs(scenario), Vectors):
            raise HyperrecError(
                f"the recipe {self.manifest.recipe} only counts: it has no embeddings"
            )
        unplaced = {"user": outputs.fallback["known"], **outputs.unplaced}
        return {
            node: Embeddings(self.vocabulary(node).ids, vectors, int(unplaced[node].sum()))
            for node, vectors in {"user": outputs.users["known"], **outputs.nodes}.items()
        }

    def embeddings_of(self, node: str, scenario: int) -> Embeddings:
        """Those of one node type."""
        if node not in (found := self.embeddings(scenario)):
            raise HyperrecError(f"the run has no vectors for {node!r}, only for {listing(found)}")
        return found[node]

    def reranks(self, asked: bool) -> bool:
        """`asked`, unless that is to rank by vectors which the run lacks."""
        if self.manifest.reranker and not asked and not isinstance(self.outputs(), Vectors):
            raise HyperrecError(f"the recipe {self.manifest.recipe} has no vectors to rank by")
        return asked

    def encoder(self, ability: str) -> tuple[Any, dict[str, np.ndarray]] | None:
        """The node encoder that has a method of this name, and the arrays that it left."""
        if not self.contents.output_group("encoders"):
            return None
        from hyperrec.run.saved_models import rebuilt_model

        named = rebuilt_model(self.contents, EVERYWHERE, self.plugins).encoders.named()
        for name, encoder in ((name, its) for name, its in named if hasattr(its, ability)):
            return encoder, self.contents.output_group(f"encoders/{name}")
        return None

    @cached_property
    def rate(self) -> Rate | None:
        """What predicts ratings, if an encoder can."""
        found = self.encoder("rating_function")
        return found and found[0].rating_function(found[1])

    @cached_property
    def known(self) -> Histories:
        """All users' histories."""
        return self.contents.histories("known")

    @cached_property
    def requests(self) -> Requests:
        """What reads a call's arguments."""
        return Requests(self.contents, self.vocabulary("user"), self.vocabulary("item"), self.known)


def able_to(ability: str) -> str:
    """The settings that choose a built-in encoder with a method of this name, for a message."""
    from hyperrec.models.registry import built_in

    return " or ".join(f"model.text={p.name}" for p in built_in() if hasattr(p.function, ability))
