"""Each user's best items, without those that the user has."""

from typing import Any

import numpy as np
from _job import answer, fastest
from scipy import sparse


def work(
    users: np.ndarray, items: np.ndarray, user: np.ndarray, item: np.ndarray, k: int, library: str
) -> dict[str, Any]:
    shape = len(users), len(items)
    seen = sparse.csr_matrix((np.ones(len(user), np.float32), (user, item)), shape)

    def by_implicit() -> np.ndarray:
        from implicit.cpu.topk import topk

        return topk(items, users, k, filter_query_items=seen)[0]

    def by_faiss() -> np.ndarray:
        """It cannot mask for each user. So users with about as many items ask for as many more."""
        import faiss

        index, best = faiss.IndexFlatIP(items.shape[1]), np.empty((len(users), k), np.int64)
        index.add(items)
        sizes = np.diff(seen.indptr)
        for some in np.array_split(np.argsort(sizes), 8):
            found = index.search(users[some], k + int(sizes[some].max()))[1]
            known = seen[some[:, None], found].toarray() > 0
            best[some] = np.take_along_axis(found, known.argsort(1, kind="stable")[:, :k], 1)
        return best

    seconds, best = fastest({"implicit": by_implicit, "faiss": by_faiss}[library], 2)
    return {"seconds": seconds, "best": best}


answer(work)
