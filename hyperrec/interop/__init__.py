"""To and from PyG, DGL, SciPy, NetworkX and HIF. Each library is imported only when it is used."""

from hyperrec.interop.dgl import from_dgl, to_dgl
from hyperrec.interop.hif import read_hif, write_hif
from hyperrec.interop.networkx import from_networkx, to_networkx
from hyperrec.interop.pyg import (
    from_hetero_data,
    from_hypergraph_data,
    to_hetero_data,
    to_hypergraph_data,
)
from hyperrec.interop.scipy import from_scipy, to_scipy

__all__ = [
    "from_dgl",
    "from_hetero_data",
    "from_hypergraph_data",
    "from_networkx",
    "from_scipy",
    "read_hif",
    "to_dgl",
    "to_hetero_data",
    "to_hypergraph_data",
    "to_networkx",
    "to_scipy",
    "write_hif",
]
