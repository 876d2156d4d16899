"""How the shell's commands show things and put questions, with no REPL around them."""

import select
import signal
import sys
from collections.abc import Sequence

from treadle.core.frontend import Question
from treadle.ui.text.escaping import escape_controls


def tell(lines: Sequence[str]) -> None:
    for line in lines:
        print(line, flush=True)


def show_diff(text: str) -> None:
    print(escape_controls(text), end="", flush=True)


async def ask(question: Question) -> str | None:
    """An answer that is no option's is "n". None is the end of the input."""
    keys = [option.key for option in question.options]
    line = read_answer(f"{question.text} [{'/'.join(keys)}] ")
    answer = line.strip().lower()[:1]
    return None if not line else answer if answer in keys else "n"


def read_answer(prompt: str) -> str:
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
