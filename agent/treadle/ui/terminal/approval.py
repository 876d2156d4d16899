"""Puts approvals and questions to the person at the terminal. A proposal is always shown whole."""

import asyncio
import re
import sys
from collections.abc import Callable, Coroutine, Sequence
from pathlib import PurePath
from typing import TypeVar

from treadle.core.frontend import Decision, Option, Question
from treadle.ui.terminal.widgets import Owner
from treadle.ui.terminal.widgets.screen import Screen, open_screen
from treadle.ui.text.diffs import diff_lines
from treadle.ui.text.escaping import escape_controls, one_line
from treadle.ui.text.style import Style, cells
from treadle_tools.grants import Proposal

T = TypeVar("T")


async def on_stderr(put: Callable[[Screen, Style], Coroutine[None, None, T]]) -> T | None:
    """Ask one thing, for a run that has no REPL. Esc and Ctrl-C interrupt the run, as Ctrl-C always does."""
    screen = open_screen(sys.stderr, Owner())
    asking = asyncio.create_task(put(screen, Style.of(sys.stderr)))
    asking.add_done_callback(lambda _: screen.stop())
    try:
        await screen.run()
        return asking.result() if asking.done() else None
    finally:
        asking.cancel()
        await asyncio.wait([asking])


async def ask(screen: Screen, style: Style, question: Question) -> str | None:
    """Put a question with the widget that suits it. Text that the live area would cut short is printed first."""
    if question.long:
        return await screen.edit(question.default, ".md")
    text = one_line(question.text)
    labels = [one_line(option.label) for option in question.options]
    if cells(text) > 2 * style.width() or "\n" in question.text:
        screen.print(
            ["", *(row for line in escape_controls(question.text).split("\n") for row in style.wrap(line, ""))]
        )
        text = "Your answer?"
    if not labels:
        return await screen.enter(text, question.default)
    if all(len(option.key) == 1 and option.key.isalpha() for option in question.options):
        return await screen.choose(text, list(question.options), [])
    if question.by_model and max(map(cells, labels)) > style.width() - 6:
        screen.print([row for label in labels for row in style.wrap(f"- {label}")])
    picked = await screen.pick(text, labels)
    return None if picked is None else question.options[picked].key


async def approve(screen: Screen, style: Style, proposal: Proposal, context: Sequence[str] = ()) -> Decision:
    """`context` holds lines to print above the proposal."""
    about = ["", *context, *_proposal_lines(proposal, style)]
    if proposal.grant.kind != "host":
        return await _decide(screen, style, proposal, about)
    outcome = "Not answered."  # no call's line follows to say how it went, and the command may give up first
    try:
        decision = await _decide(screen, style, proposal, about)
        outcome = "Allowed." if decision.allow else "Denied."
        return decision
    finally:
        screen.print([style.dim(f"  {outcome}")])


async def _decide(screen: Screen, style: Style, proposal: Proposal, about: list[str]) -> Decision:
    answers = [
        Option("y", "Yes"),
        Option("n", "No, and say why if you like"),
        Option("a", f"Always allow {one_line(proposal.widest.words)}"),
        Option("p", "The same, and keep it for this project"),
    ]
    if proposal.editable is not None:
        answers.append(Option("e", "Edit it first"))
    question = f"Allow this? {proposal.warning}".rstrip()
    while (key := await screen.choose(question, answers, about)) == "e":
        edited = await _edit(screen, proposal)
        if edited not in (None, proposal.editable):  # an editor that returns at once has approved nothing
            screen.print([style.dim("  Allowed as you edited it."), *_own_version(proposal, edited, style)])
            return Decision(True, edited=edited)
        about = []
    if key in ("a", "p"):
        scope = "session" if key == "a" else "project"
        screen.print([style.dim(f"  Allowed for this {scope}: {one_line(proposal.widest.words)}")])
    if key in ("y", "a", "p"):
        return Decision(True, always=key != "y", keep=key == "p", widen=True)
    typed = await screen.enter("What should it do instead? Enter to skip.") if key else None
    if note := (typed or "").strip():
        screen.print([style.dim(row) for row in style.wrap(f"  You said: {one_line(note)}")])
    return Decision(False, note=note)


def _proposal_lines(proposal: Proposal, style: Style) -> list[str]:
    title = style.paint(one_line(proposal.title), "bold yellow")
    if proposal.syntax == "diff":
        return [title, *diff_lines(proposal.detail, style)]
    return [title, *_text_lines(proposal.detail, style, "$" if proposal.syntax == "bash" else " ")]


def _text_lines(text: str, style: Style, mark: str) -> list[str]:
    # Each line has a bar, so that no line of a command can pass for the trace.
    lines = escape_controls(text, lambda spelled: style.paint(spelled, "reverse")).split("\n") if text else []
    return [style.dim(f"  {'│' if number else mark} ") + line for number, line in enumerate(lines)]


def _own_version(proposal: Proposal, edited: str, style: Style) -> list[str]:
    return _text_lines(edited, style, "$") if proposal.syntax == "bash" else []  # a file's diff follows in the trace


async def _edit(screen: Screen, proposal: Proposal) -> str | None:
    text = proposal.editable or ""
    if proposal.syntax == "bash":
        return await screen.enter("Change the command. Enter runs it, Esc goes back.", text) or None
    suffix = PurePath(proposal.path or "").suffix
    return await screen.edit(text, suffix if re.fullmatch(r"\.\w{1,10}", suffix) else ".txt")
