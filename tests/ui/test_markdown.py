import random
import re

import pytest
from markdown_it import MarkdownIt

from treadle.ui.text.escaping import strip_controls
from treadle.ui.text.style import Style, cells
from treadle.ui.trace.markdown.blocks import MarkdownStream
from treadle.ui.trace.markdown.prose import Highlighter, Prose

EDGE = "─" * 39


def style(width=40, colour=True):
    return Style(True, colour, lambda: width)


def drawn(text, width=40, colour=True):
    stream = MarkdownStream(style(width, colour))
    return stream.feed(text) + stream.close()


def shown(text, width=40):
    return [strip_controls(line) for line in drawn(text, width)]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("# Title\n\n\n\nOne **two** `three`.\n", ["Title", "", "One two three."]),
        ("line 1\nline 2", ["line 1", "line 2"]),
        ("- a\n  - b\n\n    more\n10. c", ["• a", "  • b", "", "    more", "10. c"]),
        ("- " + "word " * 9, ["• " + "word " * 6 + "word", "  word word"]),
        ("> a\n>\n> - b", ["│ a", "│", "│ • b"]),
        ("**bold over\ntwo lines** end", ["bold over", "two lines end"]),
        ("2 ** 3\n- item", ["2 ** 3", "• item"]),
        ("__init__.py, a_b_c and <div>[red]x[/red]", ["__init__.py, a_b_c and", "<div>[red]x[/red]"]),
        ("[docs](https://example.com/a)", ["docs (https://example.com/a)"]),
        ("<https://example.com>", ["https://example.com"]),
        ("see https://example.com/" + "x" * 40, ["see", "https://example.com/" + "x" * 40]),
        ("世界" * 15, ["世界" * 9 + "世", "界" + "世界" * 5]),
        ("a | b\nnot a table", ["a | b", "not a table"]),
        ("| a | b |\n|---|--:|\n| x\\|y | 12 |\nend", ["a   │  b", "────┼───", "x|y │ 12", "end"]),
        ("a | b\n-|-\n1 | 2 | extra", ["a │ b │", "──┼───┼──────", "1 │ 2 │ extra"]),
        ("````\n```\n**x**\n````", [EDGE, "```", "**x**", EDGE]),
        ("```\nnever closed", [EDGE, "never closed", EDGE]),
        ("1. Run:\n   ```\n   make\n   \tcc\n   ```", ["1. Run:", EDGE, "make", "\tcc", EDGE]),
        ("1. Run:\n   ```\nmake\n   ```\n2. b", ["1. Run:", EDGE, "make", EDGE, "2. b"]),
        ("text\n\n    x = a * b * c", ["text", "", "    x = a * b * c"]),
        ("&#27;[2J \x1b[2Jend\r\nnext", ["&#27;[2J end", "next"]),
    ],
)
def test_draws(text, lines):
    assert [line.rstrip(" ") for line in shown(text)] == lines


def test_a_long_command_is_one_line_with_no_margin():
    command = "echo " + "argument " * 30 + "end"
    assert shown(f"- Run:\n  ```bash\n  {command}\n  ```")[2] == command


def test_a_string_stays_coloured_over_several_lines():
    highlighter = Highlighter("python", style())
    lines = [highlighter.line(line) for line in ['x = """a', "if b", '"""', "if c"]]
    assert (lines[1], lines[3]) == ("\x1b[32mif b\x1b[0m", "\x1b[35mif\x1b[0m c")


def test_without_colour_code_keeps_its_ticks():
    assert drawn("`a`\n```python\nif x\n```", colour=False)[::2] == ["`a`", "if x"]


def test_the_unfinished_line_is_previewed_and_not_handed_out():
    stream = MarkdownStream(style())
    assert stream.feed("- **a** b") == []
    assert list(map(strip_controls, stream.preview())) == ["• a b"]
    assert list(map(strip_controls, stream.feed("c\n"))) == ["• a bc"]
    assert stream.preview() == []


@pytest.mark.parametrize("line", ["word", "- item", "  " * 3 + "- deep", "> quote", "a | b", "**open"])
def test_nothing_waits_long_or_is_drawn_twice(line, monkeypatch):
    sources = []
    inline = Prose._inline
    monkeypatch.setattr(Prose, "_inline", lambda self, *args: sources.append(args[0]) or inline(self, *args))
    lines = MarkdownStream(style()).feed("a | b\n-|-\n" + f"{line} *x*\n" * 300)
    assert len(lines) > 230
    assert sum(source.count("*x*") for source in sources) <= 300


STARTS = ["", "", "", "# ", "- ", "1. ", "  - ", "    ", "\t", "> ", "> > ", "> - ", "| ", "  ", "-   ", "+ "]
WHOLE = ["", "", "```", "```py", "~~~", "````", "  ```", "> ```", "---", "===", "|-|-|", "-|:-:", "-", ">", "|", "||"]
BITS = [
    "**",
    "*",
    "_",
    "__",
    "`",
    "``",
    "~~",
    "|",
    " | ",
    "\\",
    "[",
    "]",
    "<",
    ">",
    "\t",
    "世界",
    "\x1b[2J",
    "\r",
    "  ",
]


def soup(rng):
    words = (f" w{number}w " for number in range(10**6))
    lines = []
    for _ in range(rng.randrange(1, 25)):
        body = "".join(rng.choice(BITS) if rng.random() < 0.5 else next(words) for _ in range(rng.randrange(8)))
        lines.append(rng.choice(WHOLE) if rng.random() < 0.35 else rng.choice(STARTS) + body)
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(4))
def test_any_text_in_any_pieces_keeps_every_word_once(seed):
    rng = random.Random(seed)
    for _ in range(100):
        text, width = soup(rng), rng.choice([1, 12, 200])
        stream, lines, at = MarkdownStream(style(width)), [], 0
        while at < len(text):
            size = rng.randrange(1, 40)
            lines += stream.feed(text[at : at + size])
            assert not any("\n" in line for line in stream.preview())
            at += size
        lines += stream.close()
        assert lines == drawn(text, width), text
        bare = re.sub(r"\x1b\[[\d;]+m", "", " ".join(lines))
        assert not re.search(r"[\x00-\x08\x0a-\x1f]", bare), text
        assert sorted(re.findall(r"w\d+w", bare)) == sorted(re.findall(r"w\d+w", text)), text


def document(rng, depth=0):
    blocks = []
    for _ in range(rng.randrange(1, 4)):
        kind = rng.choice(["text", "fence", "list", "quote"][: 4 if depth < 3 else 2])
        if kind == "text":
            blocks.append(["some *words* here " * rng.randrange(1, 6)])
        elif kind == "fence":
            mark = rng.choice(["````", "~~~"])
            code = rng.choices(["x", "  y", "", "- z", "# c", "```", "> q", "a | b", "-|-"], k=rng.randrange(5))
            blocks.append([mark, *code, mark])
        elif kind == "quote":
            blocks.append([f"> {line}" for line in document(rng, depth + 1)])
        else:
            mark = rng.choice(["- ", "1. ", "10) "])
            first, *rest = document(rng, depth + 1)
            blocks.append([mark + first, *(" " * len(mark) + line for line in rest)])
    return [line for block in blocks for line in (*block, "")][:-1]


def test_code_is_what_a_commonmark_parser_finds_and_prose_fits():
    rng = random.Random(2)
    for _ in range(200):
        text = "\n".join(document(rng))
        lines = shown(text)
        found = re.findall(f"^{EDGE}\n(.*?)^{EDGE}$", "\n".join(lines), re.S | re.M)
        assert found == [token.content for token in MarkdownIt().parse(text) if token.type == "fence"], text
        assert max(map(cells, lines)) < 40
