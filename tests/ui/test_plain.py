import random
import re

import pytest

from treadle.ui.text.escaping import escape_controls, one_line, strip_controls
from treadle.ui.text.style import cells, fit, pad


@pytest.mark.parametrize(
    ("text", "stripped"),
    [
        ("\x1b[2J\x1b[?25l\x1b]0;title\x07\x1b[1;31mred\x1b[0m", "red"),
        ("\x1b]52;c;ZXhhbXBsZQ==\x1b\\after", "after"),
        ("\x1b]0;never closed\nnext line", "0;never closed\nnext line"),
        ("a\r\nb\rc", "a\nb\nc"),
        ("a\x08\x00\x07\x9b2Jb", "a2Jb"),
        ("left\u202eright", "leftright"),
        ("caf\udce9", "caf\ufffd"),
        ("Grüße\t世界 👩\u200d💻\n", "Grüße\t世界 👩\u200d💻\n"),
    ],
)
def test_strip(text, stripped):
    assert strip_controls(text) == stripped


def test_visible_spells_out_what_would_not_be_seen():
    assert escape_controls("a\x1b[8m\r\u202e\u200b\u00a0\u3164\ufe0f\U000e0041\udce9") == (
        r"a\x1b[8m\r\u202e\u200b\xa0\u3164\ufe0f\U000e0041\udce9"
    )
    assert escape_controls("Grüße\t世界\n") == "Grüße\t世界\n"
    assert one_line("a\nb\tc") == r"a\nb c"


def test_no_mixture_leaves_a_control_character():
    rng = random.Random(1)
    for _ in range(3000):
        text = "".join(rng.choices("\x1b\x1b[]P\\\x07\x9b\r\n0;m2Jé", k=rng.randrange(20)))
        assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", strip_controls(text) + escape_controls(text))


def test_fit_counts_columns():
    assert [fit("abcdef", 6), fit("abcdefg", 6), fit("世界世界", 6)] == ["abcdef", "abcde…", "世界…"]
    assert cells("e\u0301世") == 3


@pytest.mark.parametrize("emoji", ["👩\u200d💻", "❤\ufe0f", "👍🏽", "🇩🇪"])
def test_an_emoji_takes_two_columns_and_is_never_cut_in_half(emoji):
    assert (cells(emoji), pad(emoji, 3)) == (2, f"{emoji} ")
    assert [fit(emoji * 3, 6), fit(emoji * 3, 5), fit(emoji * 3, 4)] == [emoji * 3, f"{emoji * 2}…", f"{emoji}…"]
