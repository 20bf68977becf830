"""The links of any other task, from its memberships: attributes, relations, and users' own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hyperrec.rerank.event_links import STRONGEST, most_links
from hyperrec.rerank.links import Link, Shared, Table
from hyperrec.rerank.matrices import Csr, matrix, scaled, top, top_product, unit_mass, with_values
from hyperrec.tasks import Memberships
from hyperrec.tasks.memberships import SOURCE, TARGET

_MOST_MEMBERSHIPS = 32
"""Of a node's hyperedges in one task, only so many are compared, the rarest first."""
_SMALL_HYPEREDGE = 100
_ITEMS_OF_A_GROUP = 300
_DOUBT = 5
"""A group's taste is shrunk, as if it had so many more events that say nothing."""


class Incidence(NamedTuple):
    """A task's memberships as [nodes, hyperedges] matrices."""

    sending: Csr
    receiving: Csr

    @classmethod
    def of(cls, members: Memberships, nodes: int) -> Incidence:
        """From a task's memberships over so many nodes. Without roles, both sides are one."""
        shape = nodes, int(members.hyperedge.max(initial=0)) + 1

        def side(rows: np.ndarray) -> Csr:
            return matrix(members.node[rows], members.hyperedge[rows], shape, members.weights[rows])

        sending = side(members.roles != TARGET)
        return cls(sending, sending if members.role is None else side(members.roles != SOURCE))

    @property
    def sizes(self) -> np.ndarray:
        """[hyperedges]: the number of nodes that receive from each."""
        return np.bincount(self.receiving.indices, minlength=self.receiving.shape[1])

    def for_cosines(self) -> Incidence:
        """With rows of length 1, in which a hyperedge weighs more the fewer members it has."""
        rarity = np.log1p(self.sending.shape[0] / self.sizes.clip(1))

        def side(members: Csr) -> Csr:
            weighed = scaled(members, None, rarity).astype(float)
            return scaled(weighed, 1 / np.sqrt(weighed.power(2).sum(1)).clip(1e-30))

        sending = side(self.sending)
        return Incidence(
            sending, sending if self.sending is self.receiving else side(self.receiving)
        )


def item_link(cosines: Incidence) -> Link:
    """Items are linked by the cosine of their memberships, scaled to sum to 1 on average."""
    sending = top(cosines.sending, _MOST_MEMBERSHIPS)
    receiving = top(cosines.receiving, _MOST_MEMBERSHIPS)
    sizes = cosines.sizes.astype(float)
    if (
        2 * receiving.nnz < cosines.receiving.nnz
        and sizes @ sizes <= _SMALL_HYPEREDGE * sizes.sum()
    ):
        # Many small hyperedges, such as baskets: most would be lost, and their pairs are few.
        k = most_links(sending.shape[0])
        return Table(unit_mass(top_product(cosines.sending, cosines.receiving.T.tocsr(), k=k)))
    mass = sending @ receiving.sum(0)
    scale = np.count_nonzero(mass) / max(mass.sum(dtype=float), 1e-30)
    return Shared(with_values(sending, sending.data * scale), receiving)


def alike(tasks: Sequence[Incidence]) -> Csr:
    """[items, items]: each item's nearest ones, by about the sum of its cosines in all tasks."""
    sending, receiving = (sparse.hstack(sides, format="csr") for sides in zip(*tasks, strict=True))
    members = top(receiving.T.tocsr(), _SMALL_HYPEREDGE)
    return unit_mass(top_product(top(sending, _MOST_MEMBERSHIPS), members, k=2 * STRONGEST))


def user_link(task: Incidence, liked: Csr) -> tuple[Csr, Table]:
    """Each user's hyperedges, and for each hyperedge the items' shares among its members' events.

    Args:
        task: the memberships of a task over users.
        liked: [users, items], with a 1 for each item that a user has shown an interest in.
    """
    members = task.sending.T.tocsr()
    members = scaled(members, np.diff(members.indptr) / members.sum(1).clip(1e-30))
    tastes = top(liked, _ITEMS_OF_A_GROUP)
    tastes = scaled(tastes, np.diff(tastes.indptr).clip(1) ** -0.5)
    shares = scaled(members, 1 / (members @ tastes.sum(1) + _DOUBT))
    table = top_product(shares, tastes, k=_ITEMS_OF_A_GROUP, diagonal=True)
    return top(task.for_cosines().receiving, _MOST_MEMBERSHIPS), Table(table)
