import random

import pytest
from markdown_it import MarkdownIt

from treadle.ui.acp.markdown import InertMarkdown, inert, label

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *[
        "![a](//example.com/i)",
        "![a]",
        "![a][a]",
        "[a]: //example.com/i",
        "<img src=//example.com/i>",
        "<img",
        "src=x>",
    ],
    *["<div>", "<pre>", "<!--", "[b](", ' "', "<https://example.com>", "\n|a|b|\n|-|-|\n", "- ", "> ", "1. ", "    "],
    *["```", "```\n", "\n```\n", "````", "~~~", "\n~~~\n", "\n\n", "(x)", *"\n\n\n```!![]()<>\\\\|~$: \ta"],
]


def loads(markdown):
    """Whether it has an image, or HTML that could name a URL or swallow a fence."""
    tokens = [token for block in PARSER.parse(markdown) for token in (block, *(block.children or ()))]
    return any(t.type in ("image", "html_block") or (t.type == "html_inline" and "=" in t.content) for t in tokens)


def streamed(chunks):
    stream = InertMarkdown()
    return [*map(stream.feed, chunks), stream.end()]


def test_nothing_loads_at_any_moment_however_it_is_cut_or_joined():
    chance = random.Random(1)
    for _ in range(1500):
        shown = ""
        for _ in range(2):
            text = "".join(chance.choices(PIECES, k=chance.randint(1, 14)))
            cuts = sorted(chance.choices(range(len(text)), k=3))
            parts = streamed(text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
            assert "".join(parts) == "".join(streamed(text)), text
            for part in filter(None, parts):
                shown += part
                assert not loads(shown), (text, shown)


@pytest.mark.parametrize(
    "text",
    [
        "# Done!\n\n**Use** `vec![1, 2]`, `Map<K, List<V>>` or ``a`b``, if a < b. ~~No~~ $5\n",
        "See [this](https://example.com/a) and <https://example.com/b?c=1>.\n\n| a |\n|---|\n| `x[0]:` |",
        'So:\n```html\n<img src="a.png">\n\n    ```\n![a](b)\n```\nThat is `all`',
    ],
)
def test_ordinary_markdown_is_unchanged(text):
    assert "".join(streamed(text)) == text


def test_what_is_rewritten_still_reads_well():
    assert PARSER.renderInline(inert("![a](b) List<T>")) == '!<a href="b">a</a> List&lt;T&gt;'
    assert inert("1. Run:\n   ```sh\n   a\n     b\n   ```") == "1. Run:\n```sh\na\n  b\n```\n"
    assert inert("```mermaid\na") == "\n```\na\n```\n"
    assert not loads(label("![a](b) <img src=c>"))


def test_a_long_line_cannot_hide_the_end_of_a_block():
    for fence, closing in (("```", "```" + " " * 600), ("```", "`" * 600), ("`" * 400, "`" * 700)):
        assert not loads("".join(streamed(f"{fence}\n{closing}\n![a](b)\n")))
