import pytest

import hyperrec as hr
from hyperrec.encoders.ubert.opinions import hide_words, read_lexicon


@pytest.mark.parametrize(
    "raw",
    [
        b";;; a good list\r\n;\r\n\r\ngood\r\nna\xefve\r\nwell-made\r\n",
        "\ufeffGood\t1.9\nNaïve\t-1\n# more\nwell-made\t2\nnot bad\t1\n".encode(),
        '"good",1\n"naïve",-1\n"well-made",1\n'.encode("utf-16"),
    ],
)
def test_a_lexicon_as_it_is_published(raw, tmp_path):
    (tmp_path / "words.txt").write_bytes(raw)
    for source in (tmp_path, tmp_path / "words.txt"):
        assert read_lexicon(str(source)) == {"good", "naïve", "well-made"}


def test_the_default_lexicon_holds_opinions_and_not_things():
    pytest.importorskip("textblob")
    words = read_lexicon(None)
    assert {"great", "terrible", "cheap"} <= words
    assert not {"guitar", "the", "string"} & words


def test_a_lexicon_without_words_is_refused(tmp_path):
    (tmp_path / "words.txt").write_text("WORDS\ngood positive\nbad negative\n")
    with pytest.raises(hr.HyperrecError, match="must hold one word"):
        read_lexicon(str(tmp_path))
    with pytest.raises(hr.HyperrecError, match="does not exist"):
        read_lexicon(str(tmp_path / "none"))


def test_whole_words_are_hidden():
    masked, words = hide_words(["GOOD goods, bad.", "so-so"], {"good", "bad", "so"}, "_", 1)
    assert (masked, words) == (["_ goods, _.", "so-so"], [["good", "bad"], []])
    assert 400 < len(hide_words(["good " * 1000], {"good"}, "_", 0.5)[1][0]) < 600
