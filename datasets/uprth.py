"""Steam and XMRec, as the UPRTH paper's authors prepared and split them.

    python datasets/uprth.py steam --out data/steam

Every user has one training item, so none can be spared for validation. The test rows of the users
whose ID is divisible by 7 become the validation rows.
"""

import _common

import hyperrec as hr

URL = "https://raw.githubusercontent.com/mdyfrank/UPRTH/f741aae46369f4df1cf7e9faed2ba7a3548d3f79"
SHA256 = {
    "steam": {
        "item_category": "3f00faca4c42dbe4e578b53e3137cf2a19f6624d34cb0f297bbbaeb19390c5b1",
        "item_rating": "e75806f21b6b09a36c1b1f4729bcf58d2981efc63926bc0b802931c07cda1f1e",
        "test": "6feca344b38aa005204388e68481417ab08e7a0421fa3340f0a8695dd5f920c8",
        "train": "0a626bb77044567c08be6ce57ac73ff7de22035916c5cc2e9822f4ea25904394",
        "user_friend": "2eb0a6148843576a97693d3821124e5649355cfec256bad78feaed0416fe3af4",
        "user_groups": "ed5320e42c77f407711e00b37079fe9d77cae84e6418ca72a36b28c343093ce4",
    },
    "xmrec_cn": {
        "boughtTogether": "7019cf1b4623a712f59077abf6ab9686ecf2b3451c52197f95fa562c4984f810",
        "comparedTogether": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
        "item_category": "3b21ae3f3f3cd338f0dfd5549fec3ff9cb0e02ea7a7444288d34412e200819de",
        "item_rating": "85f54900c18f18a82e410772fe851ed3b2a29c37408a8b128cceb70b12969516",
        "test": "4720496c63550ab693c5e394c4677a027d456857b2c0148a37549a37db510b43",
        "train": "f6da5c601acd0e6926f8a3916ab0daade99ec898047744628a8c472aca28d234",
    },
    "xmrec_mx": {
        "boughtTogether": "8ad1333db2f6419fb8aa707f65096d50fd2262e84f53d6f9e352baa445b160ab",
        "comparedTogether": "539f8bf7ba9d8400ed7f020cba55faccf8c3ef33518c7284f345f1f874c23cb2",
        "item_category": "7bd511095d90cc6d485cb832d87d112b497a2b99c062872a7408636b3a7f8f1f",
        "item_rating": "458eca75d7ff04ea68f177cbec4ccacb8e0d761c11d006bd6fa2f64bdc2ae222",
        "test": "752397e2d2b9252951c61dd9b36fac80ae9d965cfeb52532765462ab18267342",
        "train": "60933cad06e25b9aae8cbd9d33003f4ef126c648caf3d6e52916354d8bd37a7a",
    },
}


def main() -> None:
    parser = _common.parser(__doc__, "the set's folder of .txt files")
    parser.add_argument("name", choices=SHA256)
    arguments = parser.parse_args()
    _common.require_new(arguments.out)
    source, name = arguments.source, arguments.name
    if source is None:
        for file, checksum in SHA256[name].items():
            source = _common.download(f"{URL}/Data/{name}/{file}.txt", checksum, name).parent

    data = hr.load(source)
    events = data.interactions
    if "split" not in events or not events["user"].str.isdigit().all():
        raise hr.HyperrecError(f"{source} does not hold the authors' train.txt and test.txt")
    validates = (events["split"] == "test") & (events["user"].astype(int) % 7 == 0)
    events = events.assign(split=events["split"].mask(validates, "valid"))
    _common.write({"interactions": events, **data.tables}, arguments.out)


if __name__ == "__main__":
    _common.run(main)
