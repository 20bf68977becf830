"""Opinion words: reading a lexicon, and hiding its words in reviews."""

import re
from collections.abc import Iterable, Set
from pathlib import Path

import numpy as np

from hyperrec.data.readers.text import read_text
from hyperrec.errors import HyperrecError, extra

_WORD = re.compile(r"\w+(?:[-'’]\w+)*")
_FIRST_CELL = re.compile(r'(?m)^[ "]*([^\t\n,;#"]+)')


def read_lexicon(path: str | None) -> set[str]:
    """The words of a file or of a folder's `.txt` files; by default, TextBlob's English ones.

    A line holds a word, and after a tab or a comma anything else. `;` and `#` start comments.
    """
    if path is None:
        return _english()
    source = Path(path)
    if not source.exists():
        raise HyperrecError(f"the lexicon {source} does not exist")
    files = sorted(source.glob("*.txt")) if source.is_dir() else [source]
    cells = [cell.strip() for file in files for cell in _FIRST_CELL.findall(read_text(file)[0])]
    words = [cell.casefold() for cell in cells if _WORD.fullmatch(cell)]
    if 2 * len(words) <= len(list(filter(None, cells))):
        raise HyperrecError(
            f"most lines of the lexicon {source} must hold one word, with anything else after a "
            "tab, a comma or a semicolon"
        )
    return set(words)


def _english() -> set[str]:
    with extra("text", ", or name a file of opinion words as ubert.lexicon"):
        from textblob.en import sentiment
    return {word.casefold() for word, senses in sentiment.items() if senses[None][0]}


def hide_words(
    texts: Iterable[str], lexicon: Set[str], mask: str, share: float
) -> tuple[list[str], list[list[str]]]:
    """The texts with `mask` for a share of the lexicon's words, and each one's hidden words."""
    rng, masked, hidden = np.random.default_rng(0), [], list[list[str]]()

    def hide(match: re.Match[str]) -> str:
        if (word := match[0].casefold()) not in lexicon or rng.random() >= share:
            return match[0]
        hidden[-1].append(word)
        return mask

    for text in texts:
        hidden.append([])
        masked.append(_WORD.sub(hide, text))
    return masked, hidden
