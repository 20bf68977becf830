"""PyG's convolution, as it is."""

from torch_geometric.nn import HypergraphConv

import hyperrec as hr

conv = hr.convolution(HypergraphConv)
