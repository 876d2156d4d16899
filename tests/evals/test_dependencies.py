import pytest

from treadle.evals.dependencies import answers

INSTALLED = ("shop/__init__.py", "single.py", "alembic/__init__.py", "space/ours/x.py", "space/theirs/x.py")


@pytest.mark.parametrize(
    ("package", "changed", "hidden"),
    [
        ("shop", "shop/cart/totals.py", ["shop"]),
        ("packages/api/shop", "packages/api/shop/page.html", ["shop"]),
        ("shop", "shop/alembic/__init__.py", ["shop"]),
        ("shop", "lib/single.py", ["single.py"]),
        ("shop", "alembic/versions/one.py", []),
        ("src/space/ours", "src/space/ours/x.py", ["space/ours"]),
    ],
)
def test_only_the_projects_own_release_is_hidden(tmp_path, monkeypatch, package, changed, hidden):
    monkeypatch.setenv("PATH", "")
    site = tmp_path / "project/.venv/lib/python3/site-packages"
    for path in (tmp_path / "trial" / package / "__init__.py", *(site / name for name in INSTALLED)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert answers(tmp_path / "project", tmp_path / "trial", [".venv"], [changed]) == [site / name for name in hidden]
