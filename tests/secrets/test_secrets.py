import subprocess

import pytest

from treadle_tools.grants import Grants
from treadle_tools.secrets.names import STAND_IN
from treadle_tools.secrets.secrets import Secrets


def is_secret(root, name):
    return Secrets(root, Grants()).is_secret(root, name)


def git(root, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def make(root, *names, text="KEY=fake-canary\n"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    "name", [".env", "app/.env.local", "prod.env", ".ENV", "id_ed25519", "tls.key", ".aws/credentials", "tests/.env"]
)
def test_secret_names(tmp_path, name):
    assert is_secret(tmp_path, name)


@pytest.mark.parametrize(
    "name", [".env.example", ".env.local.sample", "id_rsa.pub", "env.py", "secrets.py", "tests/certs/server.key"]
)
def test_ordinary_names(tmp_path, name):
    assert not is_secret(tmp_path, name)


def test_content_decides_where_the_name_cannot(tmp_path):
    make(tmp_path, "ca.pem", text="-----BEGIN CERTIFICATE-----\n")
    make(tmp_path, "key.pem", text="-----BEGIN PRIVATE KEY-----\n")
    make(tmp_path, ".env/bin/activate")
    assert [is_secret(tmp_path, name) for name in ("ca.pem", "key.pem", ".env")] == [False, True, False]


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
@pytest.mark.parametrize("version", ["2", "3", "4"])
def test_a_tracked_file_is_shared_even_with_no_git(tmp_path, monkeypatch, version, hashes):
    git(tmp_path, "init", f"--object-format={hashes}")
    make(tmp_path, "a/" + "long" * 50, "app/.env", "app/.env.local", "app/.a", "later.env")
    git(tmp_path, "add", "a", "app/.env", "app/.a")
    if version != "2":
        git(tmp_path, "add", "--intent-to-add", "app/.env.local")
    git(tmp_path, "update-index", "--index-version", version)
    monkeypatch.setenv("PATH", "")
    assert [is_secret(tmp_path / "app", name) for name in (".env", ".env.local")] == [False, True]


def test_a_linked_work_tree_has_its_own_index(tmp_path):
    make(tmp_path, "main/.env")
    for command in (["init"], ["add", "."], ["commit", "-m", "x"], ["worktree", "add", "../linked"]):
        git(tmp_path / "main", *command)
    assert not is_secret(tmp_path / "linked", ".env")


def test_adding_a_file_does_not_unhide_it(tmp_path):
    git(tmp_path, "init")
    make(tmp_path, ".env", "sub/.env")
    secrets = Secrets(tmp_path, Grants())
    assert secrets.is_secret(tmp_path, ".env")
    git(tmp_path, "add", "-f", ".env", "sub/.env")
    assert secrets.is_secret(tmp_path, ".env") and secrets.is_secret(tmp_path, "sub/.env")


def test_a_tracked_file_that_is_ignored_is_secret_once_it_holds_more_than_git_does(tmp_path):
    git(tmp_path, "init")
    names = ".env", "private/.env.local", "private/.env"
    make(tmp_path, *names, text="K=\n")
    (tmp_path / ".gitignore").write_text(".env\nprivate/\n")
    git(tmp_path, "add", "-f", ".")
    make(tmp_path, *names[:2])
    assert [is_secret(tmp_path, name) for name in names] == [True, True, False]


def test_adding_what_the_sandbox_shows_in_its_place_does_not_unhide_it(tmp_path):
    git(tmp_path, "init")
    make(tmp_path, ".env", text=STAND_IN)
    git(tmp_path, "add", ".")
    make(tmp_path, ".env")
    assert is_secret(tmp_path, ".env")


def test_a_damaged_index_tracks_nothing(tmp_path):
    make(tmp_path, ".env")
    make(tmp_path, ".git/index", text="DIRC\0\0\0\2\0\0\0\7.env")
    assert is_secret(tmp_path, ".env")
