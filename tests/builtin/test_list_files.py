import pytest

from support.context import Bench
from treadle_tools.builtin.list_files import list_files

TREE = dict.fromkeys(["a.py", "src/b.py", "src/c.ts", "src/deep/d.py", "chart.js/e.md"], "")


@pytest.mark.linux
def test_lists_every_depth_and_names_what_it_left_out(tmp_path):
    tree = {".gitignore": "build/\n", "build/x": "", ".git/HEAD": "", "src/a": "", "../outside/x": "", "b\n\udcff": ""}
    bench = Bench(tmp_path, tree)
    (bench.root / "empty").mkdir()
    (bench.root / "link").symlink_to("../outside")
    output = bench.call(list_files)
    assert output.text == ".gitignore\nb\\n\ufffd\nempty/\nlink\nsrc/a\n[Ignored by git and not listed: build/]"
    assert output.summary == "4 files"
    assert bench.call(list_files, path="build").text == "build/x"


@pytest.mark.parametrize(
    ("path", "glob", "expected"),
    [
        ("", "*.py", "a.py src/b.py src/deep/d.py"),
        (".", "./src/*.{py,ts}", "src/b.py src/c.ts"),
        ("src", "src/**/*.py", "src/b.py src/deep/d.py"),
        ("src", "deep/*", "src/deep/d.py"),
        ("src", "!*.py", "src/c.ts"),
        (".", "deep", "src/deep/d.py"),
        (".", "*.js", "No files match *.js."),
    ],
)
def test_globs(tmp_path, path, glob, expected):
    assert Bench(tmp_path, TREE).call(list_files, path=path, glob=glob).text.split() == expected.split()


def test_a_large_tree_is_summed_up_and_a_long_list_is_cut(tmp_path):
    bench = Bench(tmp_path, {f"src/{folder}/{n}.py": "" for folder in "ab" for n in range(200)} | {"top": ""})
    assert bench.call(list_files).text.split("\n")[:3] == ["src/a/ (200 files)", "src/b/ (200 files)", "top"]
    assert bench.call(list_files, glob="*.py").text.endswith("[And 100 more. Narrow it with path or glob.]")


def test_mistakes_are_explained(tmp_path):
    bench = Bench(tmp_path, TREE)
    assert "does not exist" in bench.error(list_files, path="nowhere")
    assert "read_file" in bench.call(list_files, path="a.py").text
    assert all("Bad glob" in bench.error(list_files, glob=glob) for glob in ("{a,b}" * 30, "[z-a]", "\\"))
