"""Runs the manual's commands and Python snippets, each page in order, on the demo's kind of shop.

    python .ci/check_docs.py [PAGE ...]

To be quick, every training is cut to one epoch, and the text models are the tests' tiny ones.
Benchmarks and downloads are left out.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from tiny import language_model  # noqa: E402

import hyperrec as hr  # noqa: E402
from hyperrec import cli  # noqa: E402
from hyperrec.data.shop import write_shop  # noqa: E402
from hyperrec.encoders.mpt.pretraining import SIZES  # noqa: E402
from hyperrec.encoders.said.encoder import SemanticVectors  # noqa: E402
from hyperrec.encoders.text import TextEncoder  # noqa: E402
from hyperrec.recipes import Recipe  # noqa: E402

SHOP = "hyperrec-demo/shop"
BLOCK = re.compile(
    r"(?ms)^"
    r"(?:```python\n(?P<code>.*?)^```|(?P<lines>(?:    [^\n]*\n)+))"
)


def snippets(page: Path) -> Iterator[tuple[bool, str]]:
    """Whether each is Python, and its text."""
    for block in BLOCK.finditer(page.read_text()):
        if block["code"]:
            yield True, block["code"]
        else:
            lines = (line.strip() for line in block["lines"].replace("\\\n", " ").splitlines())
            yield from (
                (False, line)
                for line in lines
                if line.startswith("hyperrec ") and " data/" not in line
            )


def command(line: str) -> None:
    line = re.sub(r"\b(NEW_)?DATA\b", SHOP, line).replace("PAIRS", f"{SHOP}/interactions.csv")
    with patch.object(sys, "argv", shlex.split(line, comments=True)):
        try:
            cli.main()
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(f"exit status {stop.code}") from None


def failures(page: Path) -> int:
    count, names = 0, {"hr": hr, "__name__": "page"}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_shop(Path(SHOP), users=150, items=100)
        shutil.copytree(SHOP, ".", dirs_exist_ok=True)
        for gallery in ("tasks", "plugins"):
            shutil.copytree(ROOT / gallery, gallery)
        for is_python, text in snippets(page):
            said = io.TextIOWrapper(io.BytesIO(), write_through=True)
            try:
                with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
                    exec(text, names) if is_python else command(text)
            except Exception:
                count += 1
                print(f"{page.name}: {text}", said.buffer.getvalue().decode()[-400:], sep="\n")
                traceback.print_exc(-1)
    return count


def shorten() -> None:
    parse = Recipe.parse.__func__
    Recipe.parse = classmethod(
        lambda kind, given, name: parse(kind, {**given, "train.epochs": 1}, name)
    )
    TextEncoder.default_model = language_model("bert")
    SemanticVectors.default_model = language_model("gpt2")
    SIZES["small"] = SIZES["small"].model_copy(update={"epochs": 1, "steps": 2})


if __name__ == "__main__":
    pages = [Path(name).resolve() for name in sys.argv[1:]]
    shorten()
    sys.exit(sum(map(failures, pages or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])))
