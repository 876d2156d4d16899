"""How a subcommand shows things and asks questions, with no REPL around it."""

import select
import signal
import sys

from treadle.core.frontend import Question
from treadle.errors import UsageError
from treadle.ui.dialog import Dialog
from treadle.ui.text.escaping import escape_controls


class ShellDialog(Dialog):
    """Prints plain lines, and reads each answer as a line of standard input."""

    def tell(self, *lines: str) -> None:
        for line in lines:
            print(line, flush=True)

    def show_diff(self, diff: str) -> None:
        if diff:
            print(escape_controls(diff), end="", flush=True)
        else:
            print("No changes to show.", file=sys.stderr)

    async def confirm(self, question: str) -> bool:
        if not sys.stdin.isatty():
            raise UsageError("nothing was changed. With no terminal to ask on, this needs --yes.")
        return await super().confirm(question)

    async def ask(self, question: Question) -> str | None:
        """Takes an option's key, or "yes" or "quit". Anything else is "n", and the end of the input is None."""
        keys = "/".join(option.key for option in question.options).replace("n", "N")
        if not (line := _read_answer(f"{question.text} [{keys}] ")):
            return None
        typed = line.strip().lower()
        key = {"yes": "y", "quit": "q"}.get(typed, typed)
        return key if any(key == option.key for option in question.options) else "n"


def _read_answer(prompt: str) -> str:
    # The loop's own handler would only cancel the task, and the read would go on.
    usual = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        print(prompt, end="", file=sys.stderr, flush=True)
        # A signal that comes just before a read, or to another thread, doesn't end it.
        while sys.stdin.isatty() and not select.select([sys.stdin], [], [], 0.1)[0]:
            pass
        return sys.stdin.readline()
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
