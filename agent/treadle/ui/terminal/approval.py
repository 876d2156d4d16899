"""Asks a person about a proposal, showing all of it."""

import asyncio
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import PurePath

from treadle.core.frontend import Decision, Option
from treadle.ui.terminal.widgets import Screen
from treadle.ui.text.escaping import escape_controls, one_line
from treadle.ui.text.style import Style
from treadle.ui.trace.diffs import diff_lines
from treadle_tools.grants import Proposal


async def ask_once(proposal: Proposal) -> Decision:
    """Ask on standard error, for a run that has no REPL. Esc and Ctrl-C interrupt the run, as Ctrl-C always does."""
    from treadle.ui.terminal.widgets.dumb import DumbPrompt
    from treadle.ui.terminal.widgets.input_app import Prompt  # most runs never ask, and so never import it

    style = Style.of(sys.stderr)
    screen = (Prompt if style.styled else DumbPrompt)(sys.stderr, _Bystander())
    asking = asyncio.create_task(approve(screen, style, proposal))
    asking.add_done_callback(lambda _: screen.stop())
    try:
        await screen.run()
        return asking.result() if asking.done() else Decision(False)
    finally:
        asking.cancel()
        await asyncio.wait([asking])


async def approve(screen: Screen, style: Style, proposal: Proposal, context: Sequence[str] = ()) -> Decision:
    """`context` is drawn lines to print above the proposal."""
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
        Option("a", f"Always allow {one_line(proposal.grant.words)}"),
        Option("p", "The same, and keep it for this project"),
    ]
    if proposal.editable is not None:
        answers.append(Option("e", "Edit it first"))
    question = "Allow this?"
    if proposal.grant.kind == "read":
        question += " The model will see what it holds."
    elif proposal.risk == "irreversible":
        question += " It can't be undone."
    while (key := await screen.choose(question, answers, about)) == "e":
        edited = await _edit(screen, proposal)
        if edited not in (None, proposal.editable):  # an editor that returns at once has approved nothing
            screen.print([style.dim("  Allowed as you edited it."), *_own_version(proposal, edited, style)])
            return Decision(True, edited=edited)
        about = []
    if key in ("a", "p"):
        scope = "session" if key == "a" else "project"
        screen.print([style.dim(f"  Allowed for this {scope}: {one_line(proposal.grant.words)}")])
    if key in ("y", "a", "p"):
        return Decision(True, always=key != "y", keep=key == "p")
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


class _Bystander:
    """The owner of a screen that is open for one question."""

    def submit(self, text: str) -> None:
        pass

    def interrupt(self) -> bool:
        signal.raise_signal(signal.SIGINT)
        return True

    def cycle_mode(self) -> None:
        pass

    def live(self) -> list[str]:
        return [""]

    def status(self) -> str:
        return ""
