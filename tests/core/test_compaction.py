"""What is kept when the transcript is replaced or repaired."""

from support.server import call, text
from treadle.events import Compacted, Repaired
from treadle.features.permission_notes import READ_ONLY
from treadle.model.provider import ModelError, Rejected, Reply, TooLong
from treadle.result import Usage


def fill(scripted):
    """Steps whose last says that the window is nearly full."""
    (scripted.root / "sub").mkdir()
    (scripted.root / "sub/AGENTS.md").write_text("Use tabs.")
    (scripted.root / "sub/long").write_text("word\n" * 1500)
    reads = [call("read_file", path="sub/long", offset=line) for line in (1, 2, 3)]
    return [*reads, Reply([call("list_files")], "tool_use", Usage(19_000, 10))]


def test_the_summary_the_users_words_and_standing_notes_are_carried_over(scripted):
    result = scripted.run(*fill(scripted), "I read it.", prompt="Count.", mode="read-only", context_window=20_000)
    [compacted] = scripted.events(Compacted)
    assert (result.status, compacted.summary) == ("done", "I read it.")
    assert [request.purpose == "summary" for request in scripted.provider.requests] == [False] * 4 + [True, False]
    last = str(scripted.provider.requests[-1].messages)
    assert [last.count(words) for words in ("Count.", "I read it.", "Use tabs.", READ_ONLY)] == [1, 1, 1, 1]


def test_with_no_summary_the_latest_calls_stand_in(scripted):
    assert scripted.run(*fill(scripted), ModelError("down"), context_window=20_000).status == "done"
    assert "Called read_file" in scripted.events(Compacted)[0].opening


def test_a_request_that_is_too_long_is_trimmed_and_sent_again(scripted):
    assert scripted.run(*fill(scripted), TooLong("too long", 20_000), "Short.").answer == "Short."
    assert len(scripted.events(Compacted)) == 1
    assert not any(request.purpose == "summary" for request in scripted.provider.requests)


def test_a_rejected_block_is_removed(scripted):
    first = [text("Spoiled."), call("list_files")]
    assert scripted.run(first, Rejected("no", block=(1, 0))).status == "done"
    assert scripted.events(Repaired)[0].removed == [(1, 0)]
    assert "Spoiled." not in str(scripted.provider.requests[-1])


def test_the_users_request_is_never_removed(scripted):
    assert scripted.run(Rejected("no", block=(0, 0))).status == "error"
