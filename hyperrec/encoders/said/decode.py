"""What SAID's vectors hold, in the words of the language model that they were taught to."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch

from hyperrec.encoders.said.semantics import NO_TEXT
from hyperrec.encoders.said.writer import Writer
from hyperrec.errors import HyperrecError

_TEXTS_AT_ONCE = 64


def decode(
    arrays: Mapping[str, np.ndarray], items: pd.Series, attributes: list[str], model: str
) -> pd.DataFrame:
    """The rows of `Run.decode`, from `Semantics.arrays`. `items` has numbers, indexed by ID."""
    items = items[items < len(arrays["text"])]  # those that an update added have no vectors
    rows = arrays["text"][items]
    item, attribute = np.nonzero(rows != NO_TEXT)
    texts, writer = (
        rows[item, attribute],
        Writer(model, torch.device("cpu"), advice="Name it with --model"),
    )
    vectors, tokens = torch.tensor(arrays["vectors"][texts]), arrays["tokens"][texts]
    if vectors.shape[1] != writer.embeddings.shape[1]:
        raise HyperrecError(f"the run's vectors were not learned with {model!r}")
    chunks = vectors.split(_TEXTS_AT_ONCE) if len(texts) else ()
    return pd.DataFrame(
        {
            "item": items.index[item],
            "attribute": np.array(attributes)[attribute],
            "text": writer.spell(tokens),
            "decoded": [text for some in chunks for text in writer.write(some, tokens.shape[1])],
        }
    )
