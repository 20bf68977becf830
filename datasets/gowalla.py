"""Gowalla check-ins (Cho et al. 2011), in the split of NGCF and LightGCN.

python datasets/gowalla.py --out data/gowalla
"""

import _common

import hyperrec as hr

URL = "https://raw.githubusercontent.com/xiangwang1223/neural_graph_collaborative_filtering/master"


def main() -> None:
    arguments = _common.parser(__doc__, "a folder with train.txt and test.txt").parse_args()
    _common.require_new(arguments.out)
    source = arguments.source
    if source is None:
        for name in ("train.txt", "test.txt"):
            source = _common.download(f"{URL}/Data/gowalla/{name}", None, "gowalla").parent
    _common.write({"interactions": hr.load(source).interactions}, arguments.out)


if __name__ == "__main__":
    _common.run(main)
