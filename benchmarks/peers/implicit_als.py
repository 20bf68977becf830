"""implicit's ALS."""

from typing import Any

import numpy as np
from _job import answer, fastest
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits


def work(user: np.ndarray, item: np.ndarray, shape: np.ndarray, **settings: Any) -> dict[str, Any]:
    seen = sparse.csr_matrix((np.ones(len(user), np.float32), (user, item)), tuple(shape))
    with threadpool_limits(1, "blas"):  # as it asks: it has threads of its own
        model = AlternatingLeastSquares(random_state=0, **settings)
        seconds, _ = fastest(lambda: model.fit(seen, show_progress=False), 1)
    return {"seconds": seconds, "users": model.user_factors, "items": model.item_factors}


answer(work)
