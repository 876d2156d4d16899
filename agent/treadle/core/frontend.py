"""How a person, or a program in their place, takes part in a turn."""

from collections.abc import Sequence

from treadle.events import Event
from treadle_tools.frozen import frozen
from treadle_tools.grants import Proposal


@frozen
class Decision:
    """The answer to a proposal."""

    allow: bool
    always: bool = False
    note: str = ""  # a word to the model, with a no
    edited: str | None = None  # the person's version of the proposal's `editable`
    keep: bool = False  # like `always`, and for the project's later sessions too
    widen: bool = False  # with either, a sandboxed command stands for all of them


@frozen
class Option:
    key: str  # what the answer is if this is chosen; a terminal takes a single letter as a key press
    label: str


@frozen
class Question:
    """Answered with the key of an option, or if it has none with text, which starts as `default`."""

    text: str
    options: Sequence[Option] = ()
    default: str = ""
    long: bool = False  # the text is a document, for an editor
    by_model: bool = False  # the model asks it, and not Treadle


YES_OR_NO = (Option("y", "Yes"), Option("n", "No"))


class Frontend:
    """The core's only way to a person. This base class shows nothing and has nobody to ask."""

    can_approve = False
    can_ask = False  # a person is there to answer the model's own questions
    interactive = False  # and stays for the next turn, as in the REPL or an editor

    def on_event(self, event: Event) -> None:
        """Called for every event, in order, on the loop."""

    async def approve(self, proposal: Proposal) -> Decision:
        """Called only if `can_approve`, and for one proposal at a time."""
        return Decision(False)

    async def ask(self, question: Question) -> str | None:
        """None if there is no answer."""
        return None
