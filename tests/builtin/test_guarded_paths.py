"""One policy holds for every file tool."""

import json

import pytest

from support.context import Bench
from treadle_tools.builtin.edit_file import edit_file
from treadle_tools.builtin.list_files import list_files
from treadle_tools.builtin.read_file import read_file
from treadle_tools.builtin.search import search
from treadle_tools.builtin.write_file import write_file
from treadle_tools.grants import Grant
from treadle_tools.secrets.redactor import MARKER

SECRET = "KEY=fake-canary\n"
CALLS = [
    (read_file, {}, "read"),
    (list_files, {}, "read"),
    (write_file, {"content": "x"}, "write"),
    (edit_file, {"old_string": "K", "new_string": "x"}, "write"),
]
PATHS = {
    ".env": "workspace/.env",
    "env-link": "workspace/.env",
    "state/log": "workspace/state/log",
    "../outside/f": "outside/f",
    "../outside/missing": "outside/missing",
    "link/f": "outside/f",
    "dangling": "outside/missing",
    "~/x": "outside/x",
}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("tool", "arguments", "kind"), CALLS, ids=[call[0].name for call in CALLS])
def test_a_guarded_path_is_asked_about_before_anything_is_revealed(tmp_path, monkeypatch, tool, arguments, kind, path):
    monkeypatch.setenv("HOME", str(tmp_path / "outside"))
    tree = dict.fromkeys([".env", "state/log", "../outside/f"], SECRET)
    bench = Bench(tmp_path, tree, hidden=["state"], answer=Bench.deny)
    for link, target in {"env-link": ".env", "link": "../outside", "dangling": "../outside/missing"}.items():
        (bench.root / link).symlink_to(target)
    assert bench.error(tool, path=path, **arguments) == "The test said no."
    [proposal] = bench.proposals
    assert (proposal.risk, proposal.grant) == ("irreversible", Grant(kind, str(tmp_path / PATHS[path])))
    assert "canary" not in repr(proposal)


def test_an_approved_secret_can_be_read_and_edited(tmp_path):
    bench = Bench(tmp_path, {".env": SECRET})
    bench.files.secrets.learn([bench.root / ".env"])
    bench.files.secrets.learn([bench.root / ".env"])
    assert bench.files.secrets.redact(bench.call(read_file, path=".env").text) == SECRET
    bench.call(edit_file, path=".env", old_string="KEY=", new_string="JEY=")
    assert (bench.root / ".env").read_text() == "JEY=fake-canary\n"
    assert [proposal.grant.kind for proposal in bench.proposals] == ["read", "write"]


def test_a_copy_of_a_secret_is_scrubbed_and_the_marker_is_never_written_back(tmp_path):
    bench = Bench(tmp_path, {".env": SECRET, "copy": SECRET, ".env.example": "K=\n"})
    bench.files.secrets.learn([bench.root / ".env"])
    assert bench.call(read_file, path=".env.example").text == "K=\n"
    assert bench.call(read_file, path="copy").text == f"KEY={MARKER}\n"
    assert bench.call(search, pattern="fake").text.startswith(f"copy:1:KEY={MARKER}\n[")
    assert "canary" not in bench.error(edit_file, path="copy", old_string="KEY=fake-canery", new_string="x")
    assert "can't see" in bench.error(write_file, path="copy", content=f"KEY={MARKER}\nJ=1\n")
    assert "never searched" in bench.error(search, pattern="K", path=".env")
    assert bench.proposals == []


def test_a_protected_path_needs_its_own_grant(tmp_path):
    bench = Bench(tmp_path)
    bench.call(write_file, path=".treadle/config.toml", content="x")
    [proposal] = bench.proposals
    assert (proposal.risk, proposal.grant) == ("irreversible", Grant("write", str(bench.root / ".treadle/config.toml")))


def test_an_approved_write_outside_happens(tmp_path):
    Bench(tmp_path).call(write_file, path="../outside/new", content="x")
    assert (tmp_path / "outside/new").read_text() == "x"


def test_a_readable_folder_is_open_inside_a_hidden_one_but_a_wide_grant_opens_nothing_hidden(tmp_path):
    tree = {"../own/spill/1": "out", "../own/log": "canary", "../other": "fine"}
    bench = Bench(tmp_path, tree, hidden=["../own"], readable=["../own/spill"])
    assert bench.call(read_file, path="../own/spill/1").text == "out"
    bench.grants.add(Grant("read", str(tmp_path)))
    assert bench.call(read_file, path="../other").text == "fine"
    assert "hidden" in bench.error(read_file, path="../own/log")
    assert bench.call(search, pattern="canary", path="..").summary == "no matches"
    assert bench.proposals == []


def test_the_declarations_fit_their_share_of_a_request():
    tools = (read_file, write_file, edit_file, list_files, search)
    declared = [{"name": tool.name, "description": tool.description, "input_schema": tool.schema} for tool in tools]
    assert len(json.dumps(declared, separators=(",", ":"))) <= 2100


def test_an_approved_edit_of_an_unread_file_is_made_and_shows_nothing_of_it(tmp_path):
    bench = Bench(tmp_path, {"../notes": "one\nthe private line\n"})
    bench.call(edit_file, path="../notes", old_string="one", new_string="two")
    assert (tmp_path / "notes").read_text() == "two\nthe private line\n"
    assert "private" not in bench.error(edit_file, path="../notes", old_string="the privat line", new_string="x")
