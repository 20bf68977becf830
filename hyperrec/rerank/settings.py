"""The settings under `rerank`."""

from pydantic import PositiveInt

from hyperrec.settings import Settings


class RerankSettings(Settings):
    """The settings of the second stage, which reorders each query's candidates."""

    enabled: bool = True
    """Whether to train a reranker. Without one, a run ranks by its vectors alone."""
    candidates: PositiveInt = 100
    """How many candidates the links retrieve for a query. The vectors add half as many."""
    dim: PositiveInt = 32
    """The width of the TA layer over pairs."""
    queries: PositiveInt = 24_000
    """The most queries that it learns from, among the training rows and among the validation's."""
