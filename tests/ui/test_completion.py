import pytest

from treadle.ui.terminal.completion import best_paths
from treadle.ui.text.mentions import attachments

PATHS = [(path.lower(), path) for path in ["docs/domain.md", "src/app/Main.py", "src/main.py", "README.md", "a[1].txt"]]


def test_names_that_start_so_come_first_and_then_short_paths():
    assert best_paths(PATHS, "MAIN") == ["src/main.py", "src/app/Main.py", "docs/domain.md"]


def test_letters_in_order_match_when_nothing_else_does():
    assert [best_paths(PATHS, typed) for typed in ("sappm", "[]", "^\\")] == [["src/app/Main.py"], ["a[1].txt"], []]


def test_only_paths_that_exist_are_attached(tmp_path):
    for name in ("a.py", "b c.txt", "example.com"):
        (tmp_path / name).touch()
    text = f'See (@a.py), @"b c.txt" and @a.py. Not @property, me@example.com, @... or @{"x" * 5000}'
    assert attachments(text, tmp_path) == ["a.py", "b c.txt"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        *((f"It's {words} that isn't", "a.py") for words in ("`@a.py`", '"@a.py"', "[@a.py]", "**@a.py**", "@a.py's")),
        ("见@a.py。", "a.py"),
        ("@a.py,@b c.txt?", "a.py|b c.txt"),
        (r"@b\ c.txt", "b c.txt"),
        ("@a.py:10: why", "a.py:10"),
        ('@a.py#L3-L5 and @"b c.txt":7-9', "a.py:3-5|b c.txt:7-9"),
        ("@a.pyc @a @sub/none @./ a@a.py", ""),
        ("@sub/ and @sub.", "sub/|sub"),
    ],
)
def test_the_words_around_a_mention_do_not_matter(tmp_path, text, found):
    for name in ("a.py", "b c.txt"):
        (tmp_path / name).touch()
    (tmp_path / "sub").mkdir()
    assert "|".join(attachments(text, tmp_path)) == found


@pytest.mark.parametrize(
    "written",
    ["{}/Jo's shot.png", r"'{}/Jo'\''s shot.png'", r"{}/Jo\'s\ shot.png", "file://{}/Jo%27s%20shot.png"],
)
def test_a_dragged_image_is_attached(tmp_path, written):
    (image := tmp_path / "Jo's shot.png").touch()
    text = f"What's wrong in /usr or in {written.format(tmp_path)}? It's not /none.png"
    assert attachments(text, tmp_path) == [str(image)]
