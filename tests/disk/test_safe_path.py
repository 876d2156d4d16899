import os
import threading

import pytest

from treadle_tools.disk.safe_path import open_file, open_parent, read_start


def test_creates_the_folders_on_the_way(tmp_path):
    with open_parent(tmp_path, "a/b/c.txt", create=True) as (folder, name):
        assert (os.fstat(folder).st_ino, name) == ((tmp_path / "a/b").stat().st_ino, "c.txt")


@pytest.mark.parametrize("relative", ["link/f", "link/sub/f", "file-link", "../real/f", "/real/f", "real/../real/f"])
def test_follows_no_link_and_climbs_nowhere(tmp_path, relative):
    (tmp_path / "real/sub").mkdir(parents=True)
    for path in ("real/f", "real/sub/f"):
        (tmp_path / path).write_text("x")
    (tmp_path / "link").symlink_to("real")
    (tmp_path / "file-link").symlink_to("real/f")
    with pytest.raises(OSError):
        open_file(tmp_path, relative)


def test_a_fifo_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="Not a regular file"):
        open_file(tmp_path, "pipe")


def test_swapping_a_folder_for_a_link_never_leads_outside(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    for folder, text in ((root / "real", "inside"), (outside, "canary")):
        folder.mkdir(parents=True)
        (folder / "f").write_text(text)
    (root / "link").symlink_to(outside)
    done = threading.Event()

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                (root / name).rename(root / "d")
                (root / "d").rename(root / name)

    thread = threading.Thread(target=swap)
    thread.start()
    try:
        results = {read_start(root, "d/f", 10) for _ in range(5000)}
    finally:
        done.set()
        thread.join()
    assert results <= {b"inside", None}
