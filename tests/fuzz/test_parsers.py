"""Each parser, given damaged input, gives a sound result or its own error."""

import json
import subprocess

from support.fuzz import mangled_bytes, mangled_text, mangled_value, rounds
from support.undo import sh
from treadle.ui.terminal.widgets.key_codes import KeyParser
from treadle_tools.git import index
from treadle_tools.git.config import format_settings, parse_settings
from treadle_tools.mcp.schemas import fault_in, mend, with_plain_names
from treadle_tools.secrets.twins import Placeholders
from treadle_tools.secrets.values import in_git_config, in_settings

GIT_CONFIG = """[core]
\tbare = false ; why
\tfilemode
[remote "o\\"ne"] url = "https://me:Zx81kQp0Lm@example.com/a b" tail # why
[branch.Main]
\tdescription = one \\
 two\\n\\t"three"
"""
SETTINGS = """export DB_PASSWORD='hunter2 Xk93jfLq'  # why
URL=postgres://app:Zx81kQp0Lm@example.com/db
{"apiKey": "sk-live-4f9Qk2Lm8Zx1Vb7Nc3Hd6Jp0", "port": 5432}
token: |
  ghp_a1B2c3a1B2c3a1B2c3a1B2c3a1B2c3a1B2c3
<password>Qw83kfLz01</password>
machine example.com login me password Pq72mZx9
"""


def test_a_git_config_that_is_accepted_means_the_same_to_git(tmp_path):
    def as_git_reads(text):
        (tmp_path / "config").write_bytes(text.encode())
        listed = subprocess.run(["git", "config", "-zlf", tmp_path / "config"], capture_output=True, env={})
        entries = [entry.partition("\n") for entry in listed.stdout.decode().split("\0")[:-1]]
        return None if listed.returncode else [(name, value if end else "true") for name, end, value in entries]

    def spaced_alike(settings):  # before 2.45, git reads a tab between words as a space
        return settings and [(name, value.replace("\t", " ")) for name, value in settings]

    accepted = 0
    for dice in rounds(400):
        try:
            settings = parse_settings(text := mangled_text(dice, GIT_CONFIG))
        except ValueError:
            continue
        accepted += 1
        assert spaced_alike(settings) == spaced_alike(as_git_reads(text)), text
        assert as_git_reads(format_settings(settings)) == settings, text
    assert accepted > 20


def test_a_damaged_git_index_is_refused_or_rewritten_whole(tmp_path):
    sh(tmp_path, "git init -q; mkdir d; touch a d/b d/c; git add a d/b; git add -N d/c")
    indexes = []
    for version in (3, 4):
        sh(tmp_path, f"git update-index --index-version {version}")
        indexes.append((tmp_path / ".git/index").read_bytes())
    for dice in rounds(2000):
        damaged = mangled_bytes(dice, sound := dice.choice(indexes))
        assert all(isinstance(path, bytes) for path in index.gitlinks(damaged))
        try:
            reverted = index.revert(damaged, sound, damaged)
        except ValueError:
            continue
        assert not index.differences(reverted, sound)


def test_each_secret_that_is_found_is_where_it_is_said_to_be_and_a_twin_keeps_the_length():
    for dice in rounds(500):
        text = mangled_text(dice, SETTINGS)
        found = [*in_settings(text, strict=dice.random() < 0.5)]
        assert all(text.startswith(secret.value, secret.start) for secret in found), text
        assert len(Placeholders().twin(text, found)) == len(text), text
        text = mangled_text(dice, GIT_CONFIG)
        assert len(Placeholders().twin(text, in_git_config(text))) == len(text), text


def test_an_mcp_tools_schema_is_mended_to_an_object_with_plain_names_or_left_out():
    inner = {"properties": {"$top": {"type": "array", "items": [{"minimum": 1, "exclusiveMinimum": True}]}}}
    sound = {"$defs": {"a": inner}, "anyOf": [{"$ref": "#/$defs/a"}, inner | {"required": ["$top"]}], "allOf": [inner]}
    for dice in rounds(200):
        schema, _ = with_plain_names(mend(mangled_value(dice, sound)))
        if not fault_in(schema):
            assert schema["type"] == "object" and all(0 < len(name) <= 64 for name in schema["properties"])
            assert "$top" not in schema["properties"] and json.dumps(schema, allow_nan=False)


def test_no_key_code_stops_the_keyboard():
    codes = "a\x1b[13;2u\x1b[97:65:99;6u\x1b[27;5;13~\x1b[1;129A\x1b[?1u\x1b[57399u\x1b[55296u\x1b[27;3;1114112~"
    for dice in rounds(500):
        keys = []
        parser = KeyParser(keys.append, lambda: None)
        text = mangled_text(dice, codes)
        cut = dice.randint(0, len(text))
        parser.feed(text[:cut])
        parser.feed(text[cut:])
        parser.flush()
        parser.feed("z")
        assert keys[-1].data == "z" and "".join(key.data for key in keys).encode()
