import io
import os
import re
import subprocess
import sys
import time
from unittest import mock

import pytest

from treadle import events
from treadle.result import Check, Denial, Result, Usage
from treadle.ui.terminal.status import live_lines
from treadle.ui.terminal.widgets.desktop import notification
from treadle.ui.text.diffs import diff_lines
from treadle.ui.text.escaping import strip_controls
from treadle.ui.text.style import Style, cells
from treadle.ui.trace.narrator import Narrator, retold
from treadle.ui.trace.printer import Trace

USAGE = Usage(200, 40, 1000)
DIFF = "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n same\n--- old\n+++ new\n"


def replied(*blocks):
    return events.Replied(list(blocks), "end_turn", "model", USAGE, 0.002, 1.0)


def text(words):
    return {"type": "text", "text": words}


def call(name, arguments, output, **more):
    kind = {"edit_file": "edit", "run_shell": "execute"}.get(name, "other")
    finished = events.CallFinished("1", name, output, seconds=0.012, kind=kind, **more)
    return [events.CallStarted("1", name, arguments, kind), finished]


def traced(*happened, **options):
    stream = io.StringIO()
    trace = Trace(stream, **options)
    for event in happened:
        trace(event)
    return stream.getvalue()


TURN = [
    events.TurnStarted(1, "Fix it", 0.0),
    events.StepStarted(1),
    replied({"type": "thinking", "thinking": "Hm."}, text("Editing."), {"type": "tool_use"}),
    *call("edit_file", {"path": "f", "old_string": "a", "new_string": "b"}, "ok", summary="+1 -1", diff=DIFF),
    *call("run_shell", {"command": "seq 9", "access": "read"}, "\n".join("123456789"), is_error=True, summary="exit 1"),
    events.StepFinished(1, USAGE, 0.002, 1.5),
    events.StepStarted(2),
    replied(text("All done.")),
    events.StepFinished(2, USAGE, 0.002, 0.5),
    Result("done", answer="All done.", steps=2, seconds=2, cost_usd=0.004, usage=USAGE + USAGE, changed=["f"]),
]


def test_a_stored_turn():
    assert traced(*TURN).splitlines() == [
        "› Fix it",
        "",
        "step 1",
        "(thinking) Hm.",
        "Editing.",
        "✓ edit_file f · +1 -1 · 12ms",
        "    1   same",
        "    2 - -- old",
        "    2 + ++ new",
        "✗ run_shell seq 9  access=read · exit 1 · 12ms",
        "  │ … 5 earlier lines",
        *(f"  │ {number}" for number in range(6, 10)),
        "  1.2k in, 40 out · $0.0020 · 1.5s",
        "",
        "step 2",
        "All done.",
        "  1.2k in, 40 out · $0.0020 · 500ms",
        "",
        "● done · 2 steps · 2.4k in, 80 out · 83% cached · $0.0040 · 2.0s",
        "  changed f",
    ]


def test_full_shows_the_whole_output():
    assert "\n".join("123456789") in traced(*TURN, full=True)


def test_streamed_words_are_not_printed_again():
    assert traced(events.Delta("text", "a\x1b["), events.Delta("text", "2Jb"), replied(text("a\x1b[2Jb"))) == "ab\n"


def test_the_closing_lines_give_denials_and_the_real_check():
    check = Check("make test", False, 2, "", ["tests/test_a.py"])
    result = Result("unverified", denied=[Denial("write_file", "Create a\nb", "--mode auto")], verify=check)
    assert traced(result).splitlines()[1:] == [
        r"  denied Create a\nb · --mode auto allows it",
        "  check failed make test · exit 2",
        "  test files changed tests/test_a.py",
    ]


def test_delegated_calls_are_nested():
    inner = [events.Delegated("d", event) for event in call("search", {"pattern": "x"}, "found")]
    assert traced(*inner) == "  ↳ ✓ search x · 12ms\n"


def test_each_delegate_is_named_above_its_calls():
    started = [events.CallStarted(id, "delegate", {"task": f"Find {id}"}) for id in "ab"]
    inner = [events.Delegated(id, event) for id in "aab" for event in call("search", {"pattern": id}, "found")]
    assert traced(*started, *inner).splitlines() == [
        "○ delegate Find a",
        "  ↳ ✓ search a · 12ms",
        "  ↳ ✓ search a · 12ms",
        "○ delegate Find b",
        "  ↳ ✓ search b · 12ms",
    ]


def test_a_flag_is_offered_only_where_nobody_was_asked():
    result = Result("done", denied=[Denial("write_file", "Create a", "--mode auto")])
    no, refused = (events.Decided("write_file", "Create a", verdict) for verdict in ("no", "refused"))
    denials = [line for line in traced(no, result, refused, result).splitlines() if "denied" in line]
    assert denials == ["  denied Create a", "  denied Create a · --mode auto allows it"]


def test_a_reply_that_only_carries_a_cost_changes_nothing():
    lines = []
    narrator = Narrator(Style(), lines.extend)
    narrator.activity = "Compacting"
    narrator(events.Replied([], "compaction", "model", USAGE, 0.002, 1.0))
    assert (narrator.activity, lines) == ("Compacting", [])


def test_a_narrow_trace_breaks_between_words():
    refusal = "The sandbox refused a connection. 許可するには --allow-host を使います"
    happened = [
        *call("run_shell", {"command": "fetch " * 20}, refusal, summary="exit 7"),
        *TURN,
        events.Notice(refusal),
    ]
    lines = [strip_controls(line) for line in retold(happened, Style(True, True, lambda: 36))]
    assert max(map(cells, lines)) <= 36
    assert lines[2:5] == ["  │ The sandbox refused a", "  │ connection. 許可するには", "  │ --allow-host を使います"]


def test_no_event_can_control_the_terminal():
    bad = "\x1b[2J\x07\x9b"
    check = Check(bad, False, 1, bad, [bad])
    happened = [
        events.TurnStarted(1, bad, 0.0),
        events.Told(bad),
        events.Retrying(bad, 1, 1.0),
        replied(text(bad), {"type": "thinking", "thinking": bad}),
        *call(bad, {bad: bad * 20, "path": bad}, bad, is_error=True, summary=bad),
        *call("run_shell", {"command": bad}, bad),
        *call("edit_file", {}, bad, diff=f"+++ {bad}\n@@ -1 +1 @@\n-{bad}\n+{bad}\n{bad}"),
        events.Checked(check),
        events.Compacted(bad, bad, 0, 2, 1),
        events.Repaired(bad),
        events.Notice(bad),
        Result("error", bad, changed=[bad], denied=[Denial(bad, bad, bad)], verify=check),
    ]
    assert not set("\x1b\x07\x9b") & set(traced(*happened) + traced(*happened, full=True))


def test_a_diff_of_several_files_names_each():
    diff = DIFF + "--- a/g\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n"
    assert list(diff_lines(diff, Style(), names=True))[::4] == ["f", "g (deleted)"]


def test_a_plain_trace_imports_no_terminal_library():
    script = (
        "import sys; from treadle import events; from treadle.ui.trace.printer import Trace;"
        "Trace(sys.stderr)(events.Delta('text', '# a\\n'));"
        "print({'rich', 'pygments', 'markdown_it', 'prompt_toolkit'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_a_running_call_has_its_own_clock():
    narrator = Narrator(Style(), lambda lines: None)
    narrator(events.CallStarted("1", "run_shell", {"command": "sleep 0.5"}, "execute"))
    assert re.search(r"Running · [0-9]s ", live_lines(narrator, time.monotonic() - 38, (), ())[-1])


@pytest.mark.parametrize(
    ("variables", "sequence"),
    [
        ({}, "\x1b]9;Treadle: done  [2J a b\a"),
        ({"TERM": "foot"}, "\x1b]777;notify;Treadle;done  [2J a b\a"),
        ({"TMUX": "1"}, "\x1bPtmux;\x1b\x1b]9;Treadle: done  [2J a b\a\x1b\\"),
    ],
)
def test_a_notification_suits_the_terminal_and_holds_only_text(variables, sequence):
    with mock.patch.dict(os.environ, variables, clear=True):
        assert notification("done\a\x1b[2J\na;b") == sequence
