"""Whom a call asks about: known users, raw histories, or users together with their sessions."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from hyperrec.data import Histories, Vocabulary
from hyperrec.data.histories import indicator
from hyperrec.data.id_lists import ListForEachUser, read_ids
from hyperrec.data.visits import VisitReader, Visits, has_a_list_for_each
from hyperrec.errors import HyperrecError, listing
from hyperrec.run.contents import Contents
from hyperrec.run.live_events import live_events


@dataclass(frozen=True)
class Request:
    """The queries of one call."""

    names: pd.Index
    user: np.ndarray
    """Each one's number, or -1 if it is no known user."""
    scenario: int
    known: Histories
    """Those of all the run's users."""
    mask_seen: bool
    live: Histories | None = None
    """The events that the call brings."""
    cart: sparse.csr_array | None = None
    excluded: sparse.csr_array | None = None
    """Both are [queries, items]."""
    unknown_items: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.user)

    def noting(self, visits: Visits) -> Request:
        """The request, with the unknown items of `visits` among its own."""
        return replace(
            self, unknown_items=(*dict.fromkeys([*self.unknown_items, *visits.unknown]),)
        )

    @cached_property
    def stored(self) -> Histories:
        """What the run has of each query's user."""
        return self.known.of_users(self.user).asking_in(self.scenario)

    @cached_property
    def histories(self) -> Histories:
        """Each query's stored events, followed by its live ones."""
        return self.stored if self.live is None else self.stored.followed_by(self.live)

    @cached_property
    def hidden(self) -> sparse.csr_array | None:
        """[queries, items], with an entry for each item that its query's list must not hold."""
        parts = [self.cart, self.excluded]
        if self.mask_seen:
            plain = self.live is None and self.user.min(initial=0) >= 0
            parts.append(self.known.seen[self.user] if plain else self.histories.seen)
        found = [part for part in parts if part is not None]
        return sum(found[1:], found[0]) if found else None


@dataclass(frozen=True)
class Requests:
    """Reads a call's arguments, for one run."""

    contents: Contents
    users: Vocabulary
    items: Vocabulary
    known: Histories

    @cached_property
    def visits(self) -> VisitReader:
        """The reader of raw histories, which follows the rules of the run's log."""
        return VisitReader(self.contents.options, self.items, self.contents.last_date)

    def read(self, scenario: int, users: object, history: object, cart: object) -> Request:
        """With neither users nor events, it asks about all users."""
        options, mask_seen = self.contents.options, self.contents.manifest.mask_seen
        given = {
            what: self.visits.read(source, ids_only=what == "cart")
            for what, source in (("history", history), ("cart", cart))
            if source is not None
        }
        if users is not None:
            names = [*dict.fromkeys(read_ids(users, "user", options, self.users))]
            user = np.array([self.users.row_of(name) for name in names], np.int64)
        elif given:
            names = _names([*given.values()], self.users)
            user = np.full(len(names), -1)
        else:
            return self.of_users(scenario, np.arange(len(self.users)))
        request = Request(pd.Index(names, dtype="str"), user, scenario, self.known, mask_seen)
        for what, visits in given.items():
            query = self._queries(request, visits, what)
            events = live_events(
                self.contents, self.known, visits, query, len(user), scenario, what == "cart"
            )
            request = replace(
                request,
                live=events if request.live is None else request.live.followed_by(events),
                cart=self._matrix(request, visits, query) if what == "cart" else None,
            ).noting(visits)
        return request

    def of_users(self, scenario: int, user: np.ndarray) -> Request:
        """The request of the known users with these numbers, in a scenario or in -1 for none."""
        mask_seen = self.contents.manifest.mask_seen
        return Request(self.users.ids.take(user), user, scenario, self.known, mask_seen)

    def filters(
        self, request: Request, allowed: object, excluded: object
    ) -> tuple[Request, np.ndarray | None]:
        """The request with each query's own exclusions, and the items that no list may hold."""
        if not has_a_list_for_each(excluded, len(request)):
            with suppress(ListForEachUser):
                return request, blocked_by(self.contents, "item", self.items, allowed, excluded)
        blocked = blocked_by(self.contents, "item", self.items, allowed, None)
        visits = self.visits.read(excluded, ids_only=True)
        query = self._queries(request, visits, "excluded", others=True)
        return replace(request, excluded=self._matrix(request, visits, query)), blocked

    def with_candidates(self, request: Request, visits: Visits) -> tuple[Request, sparse.csr_array]:
        """The request, which notes the unknown ones, and the others as [queries, items]."""
        pairs = self._matrix(request, visits, self._queries(request, visits, "candidates"))
        return request.noting(visits), pairs

    def _queries(
        self, request: Request, visits: Visits, what: str, others: bool = False
    ) -> np.ndarray:
        """Each event's query. With `others`, a visit that is not asked about gets -1."""
        count = len(visits.names)
        if not visits.named_by or (visits.named_by == "session" and count == len(request) == 1):
            if count != len(request):
                raise HyperrecError(
                    f"the call has {len(request):,} users or histories, and `{what}` has "
                    f"{count:,} lists; give one for each, or a mapping by user"
                )
            return visits.visit
        names = [self.users.spelling(name) for name in visits.names]
        found = request.names.get_indexer(pd.Index(names, dtype="str"))
        if not others and (strays := [n for n, row in zip(names, found, strict=True) if row < 0]):
            raise HyperrecError(
                f"`{what}` names {listing(strays)}, whom the call does not ask about"
            )
        return found[visits.visit]

    def _matrix(self, request: Request, visits: Visits, query: np.ndarray) -> sparse.csr_array:
        rows = (visits.item >= 0) & (query >= 0)
        return indicator(query[rows], visits.item[rows], (len(request), len(self.items)))


def _names(given: list[Visits], users: Vocabulary) -> list[str]:
    """Of raw histories: as the caller named them, or else their places."""
    named = [visits for visits in given if visits.named_by]
    names = [name for visits in named or given[:1] for name in visits.names]
    return [*dict.fromkeys(map(users.spelling if named else str, names))]


def blocked_by(
    contents: Contents, node: str, ids: Vocabulary, allowed: object, excluded: object
) -> np.ndarray | None:
    """The nodes that no list may hold. An ID that the run does not know is in no list anyway."""
    retired = contents.standing["retired"] if node == "item" else None
    if allowed is None and excluded is None:
        return retired
    blocked = np.full(len(ids), allowed is not None)
    for source, value in ((allowed, False), (excluded, True)):
        if source is not None:
            blocked[ids.look_up(read_ids(source, node, contents.options, ids))[0]] = value
    return blocked if retired is None else blocked | retired
