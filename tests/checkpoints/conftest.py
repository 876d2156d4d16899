import pytest

from support.undo import Bench
from treadle_tools.checkpoints.watch import Watch


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts Treadles that share one workspace and store."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    (tmp_path / "work").mkdir()
    started = []

    def start_one(root=tmp_path / "work", store=tmp_path / "store", **options):
        started.append(Bench(root, store, **options))
        return started[-1]

    yield start_one
    for bench in started:
        bench.close()


@pytest.fixture(params=["watched", "walked"])
def bench(request, start, monkeypatch):
    """With inotify, and as it is where there is none."""
    if request.param == "walked":
        monkeypatch.setattr(Watch, "add", lambda watch, *_: watch.close())
    return start()
