"""Finds where a replay's tool results first differ from the recorded ones."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

from treadle.events import CallFinished, Event
from treadle.session.timeline import timeline

_MAX_LINE = 300
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DAY = "(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)"
_VARYING = re.compile(
    r"(?:/[\w.-]{1,80}){0,12}/treadle-\w{8}\b(?:/output/\w{8}\.txt)?"  # the session's private folders
    r"|\btmp\.?\w{8,10}\b"
    r"|\b(?:\d+m ?)?\d+(?:\.\d+)? ?(?:[nuµm]?s|secs?|seconds?)\b|\bduration_ms:? [\d.]+"
    rf"|\b(?:{_DAY} )?{_MONTH} +\d\d? +\d\d:\d\d(?::\d\d(?: [A-Z]+)? \d{{4}})?"  # ls -l, date and git log
    r"|\b(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?"
    r"|\b0x[0-9a-f]{8,16}\b"
    r"|(?<= )[0-9a-f]{7,12}(?=\] )"  # git commit's own line, where even all digits are an id
)
_COMMIT = re.compile(r"\b(?:[0-9a-f]{7,12}|[0-9a-f]{40})\b")  # a new commit's id depends on the clock


@dataclass(frozen=True)
class Divergence:
    """The first line of a tool's result that differs from the recording."""

    step: int
    tool: str
    line: int
    recorded: str
    replayed: str

    def __str__(self) -> str:
        return f"step {self.step}, {self.tool}, line {self.line}: recorded {self.recorded!r}, now {self.replayed!r}"


def first_divergence(recorded: Iterable[Event], replayed: Iterable[Event]) -> Divergence | None:
    """Both come with the workspace's placeholder. A call that only one of them has a result for is passed over."""
    before = {key: result for key, _, result in _results(recorded)}
    for key, step, result in _results(replayed):
        if key in before:
            pairs = zip_longest(before[key].text.split("\n"), result.text.split("\n"), fillvalue="(no such line)")
            for number, (old, new) in enumerate(pairs, 1):
                if not _alike(old, new):
                    return Divergence(step, result.name, number, old[:_MAX_LINE], new[:_MAX_LINE])
    return None


def _results(events: Iterable[Event]) -> Iterator[tuple[tuple[str, str], int, CallFinished]]:
    steps = (step for turn in timeline(events) for step in turn.steps if step.reply)
    for number, step in enumerate(steps, 1):
        for call in step.calls.values():
            for inner in (inner for turn in timeline(call.delegated) for inner in turn.calls):
                if inner.result:
                    yield (call.id, inner.id), number, inner.result
            if call.result:
                yield ("", call.id), number, call.result


def _alike(old: str, new: str) -> bool:
    if old == new:
        return True
    old = _VARYING.sub("\0", old)
    new = _VARYING.sub("\0", new)
    if _COMMIT.sub("\0", old) != _COMMIT.sub("\0", new):
        return False
    pairs = zip(_COMMIT.findall(old), _COMMIT.findall(new), strict=False)
    return not any(one != other and one.isdigit() and other.isdigit() for one, other in pairs)  # those are numbers
