import json
import random
import shutil
from pathlib import Path

from support.rules import Rules
from treadle.config.state_dirs import StateDirs
from treadle.errors import UsageError
from treadle.event_file import parse_event
from treadle.events import Rewound, Told, TurnStarted
from treadle.features.memory import Notes
from treadle.session import compaction
from treadle.session.session import Session
from treadle.session.transcript import Transcript

STORED = Path(__file__).with_name("format-1")  # written by the first release, and never changed


def resumed(tmp_path, data):
    (path := tmp_path / "session.jsonl").write_bytes(data)
    session = Session.resume(path, StateDirs(tmp_path, tmp_path))
    session.begin("Go on.")
    session.record(TurnStarted(99, "Go on.", 0))
    session.close()
    return session


def check(transcript):
    Rules().check(vars(transcript.request()))


def test_a_session_of_format_1_opens_whole(tmp_path):
    session = resumed(tmp_path, (STORED / "session.jsonl").read_bytes())
    assert session.turns == [(1, "Fix it."), (3, "Then this."), (99, "Go on.")]
    assert "Fix it." in session.transcript.messages[0]["content"][0]["text"]
    assert session.usage.output_tokens == 90
    check(session.transcript)


def test_notes_of_format_1_open_whole(tmp_path):
    notes = Notes(Path(shutil.copy(STORED / "notes.db", tmp_path)))
    assert [note.text for note in notes.all()] == ["Tests run with make."]
    assert [len(found) for found in notes.search("testing fixes")] == [1, 1]


def test_a_log_cut_anywhere_resumes_with_a_valid_history(tmp_path):
    whole = (STORED / "session.jsonl").read_bytes()
    for end in range(0, len(whole), 61):
        check(resumed(tmp_path, whole[:end]).transcript)
        check(resumed(tmp_path, (tmp_path / "session.jsonl").read_bytes()).transcript)


def test_a_mangled_log_opens_or_is_refused_clearly(tmp_path):
    rng, whole, refused = random.Random(3), (STORED / "session.jsonl").read_bytes(), 0
    for _ in range(400):
        lines = whole.splitlines(keepends=True)
        at = rng.randrange(len(lines))
        cut = rng.randrange(len(lines[at]))
        junk = rng.choice([b"", b"x", b'"', b"\xff", b"\0", b"9"])
        lines[at] = rng.choice([b"", rng.choice(lines), lines[at][:cut] + junk + lines[at][cut + 1 :]])
        try:
            resumed(tmp_path, b"".join(lines))
        except UsageError as error:
            refused += "session.jsonl" in str(error)
    assert 0 < refused < 400


def test_a_rewind_holds_after_resuming(tmp_path):
    session = Session.new(StateDirs(tmp_path, tmp_path))
    session.begin("One.")
    for event in (TurnStarted(1, "One.", 0), TurnStarted(2, "Two.", 0), Rewound(2)):
        session.record(event)
    session.close()
    again = Session.resume(session.path, StateDirs(tmp_path, tmp_path))
    assert (again.turns, again.last_turn, again.transcript.words) == ([(1, "One.")], 2, ["One."])
    assert again.transcript.messages == session.transcript.messages


def test_too_many_words_lose_their_middle_and_never_the_first_or_latest():
    transcript = Transcript()
    for number in range(500):
        transcript.apply(Told(f"message {number} " + "x" * 300, "user"))
    opening = compaction.compact(transcript, 10_000, "", []).opening
    assert all(f"message {number} " in opening for number in (0, 498, 499))
    assert "messages left out" in opening and len(opening) < 10_000


def test_an_event_of_an_unknown_type_is_skipped(tmp_path):
    novelty = {"type": "novelty", "what": 1}
    lines = [json.dumps(event) + "\n" for event in (novelty, {"type": "delegated", "id": "1", "event": novelty})]
    whole = (STORED / "session.jsonl").read_bytes()
    assert (
        resumed(tmp_path, whole + "".join(lines).encode()).transcript.messages
        == resumed(tmp_path, whole).transcript.messages
    )


def test_what_the_first_release_stored_as_words_is_read_as_fields():
    def result(name, text, **more):
        return parse_event({"type": "call_finished", "id": "1", "name": name, "text": text, **more})

    assert result("read_file", "Not done", is_error=True, summary="denied").outcome == "denied"
    assert result("edit_file", "Not written: a changed", is_error=True).outcome == "skipped"
    assert result("run_shell", "hi\n[exit 1]", is_error=True, summary="exit 1, changed 1 file").output == "hi\n"
    assert result("run_shell", "hi\n[The user changed the command. What ran: ls]").ran_with == {"command": "ls"}
    text = "Changed a (+1 -1). The user edited your version before it was written."
    [edit] = result("edit_file", text, diff="--- a/a\n+++ b/a\n@@ -1 +1 @@\n-x\n+y\n").edits
    assert (edit.old, edit.new) == ("x\n", "y\n")
    attachments = [{"type": "text", "text": "Attached, a b.txt:\nx"}]
    assert parse_event({"type": "told", "text": "See", "attachments": attachments}).paths == ["a b.txt"]
