"""What each key does at the prompt, beyond the usual line editing."""

import asyncio

from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching, vi_mode, vi_navigation_mode
from prompt_toolkit.key_binding import KeyBindings, KeyPress, KeyPressEvent
from prompt_toolkit.keys import Keys

from treadle.ui.terminal.widgets.input_app import Prompt
from treadle.ui.terminal.widgets.questions import Choice, Pick

_QUIT_HINT = "Press Ctrl-C again to quit."
_NO_IMAGE = "The clipboard holds no image. (On Linux, this needs wl-paste or xclip.)"


def bind_keys(prompt: Prompt) -> KeyBindings:
    keys = KeyBindings()
    _bind_stopping(keys, prompt)
    _bind_writing(keys, prompt)
    _bind_answering(keys, prompt)
    return keys


def _bind_stopping(keys: KeyBindings, prompt: Prompt) -> None:
    draft = prompt.draft

    def stop_something() -> bool:
        if prompt.owner.interrupt():
            return True
        if prompt.question:  # asked while idle, for a background command
            prompt.question.settle(None)
        return prompt.question is not None

    # In vi, Esc is the editor's for as long as it has a mode to leave and a draft to work on.
    editing = vi_mode & ~vi_navigation_mode & Condition(lambda: bool(draft.text) and prompt.question is None)
    # Alt and a key arrive together as Esc and that key, so only an Esc with nothing behind it acts at once.
    alone = Condition(lambda: not prompt.app.key_processor.input_queue)

    @keys.add("escape", filter=~is_searching & ~editing, eager=alone)
    def escape(_: KeyPressEvent) -> None:
        if prompt.menu.items:
            prompt.menu.close()
        elif prompt.question and not isinstance(prompt.question, Choice):
            prompt.question.settle(None)
        else:
            stop_something()

    @keys.add("c-c", filter=~is_searching)
    def control_c(_: KeyPressEvent) -> None:
        if stop_something():
            return
        if draft.text:
            prompt.clear_draft()
            prompt.hint = "Draft cleared. Up brings it back."
        elif prompt.hint == _QUIT_HINT:
            prompt.stop()
        else:
            prompt.hint = _QUIT_HINT

    @keys.add("c-d", filter=Condition(lambda: not draft.text) & ~is_searching)
    def leave(_: KeyPressEvent) -> None:
        prompt.stop()

    @keys.add("c-z")
    def suspend(event: KeyPressEvent) -> None:
        event.app.suspend_to_background()


def _bind_writing(keys: KeyBindings, prompt: Prompt) -> None:
    draft = prompt.draft
    writing = Condition(lambda: prompt.question is None) & ~is_searching

    @keys.add("enter", filter=~is_searching)
    def enter(_: KeyPressEvent) -> None:
        question = prompt.question
        if isinstance(question, Pick):
            question.accept()
        elif question and not isinstance(question, Choice):
            question.settle(draft.text)
        elif draft.document.text_before_cursor.endswith("\\"):
            draft.delete_before_cursor()
            draft.insert_text("\n")
        elif not prompt.menu.accept():
            prompt.send()

    @keys.add("c-j", filter=~is_searching)
    @keys.add("escape", "enter", filter=~is_searching & ~vi_mode)
    def newline(_: KeyPressEvent) -> None:
        draft.insert_text("\n")

    @keys.add("tab", filter=writing)
    async def complete(_: KeyPressEvent) -> None:
        await prompt.menu.complete()

    @keys.add("c-v", filter=writing & ~vi_navigation_mode)
    async def paste_image(_: KeyPressEvent) -> None:
        if words := await prompt.owner.paste_image():
            draft.insert_text(words)
        else:
            prompt.hint = _NO_IMAGE

    @keys.add("s-tab")
    def cycle_mode(_: KeyPressEvent) -> None:
        prompt.owner.cycle_mode()

    @keys.add("c-o")
    def last_output(_: KeyPressEvent) -> None:
        prompt.owner.submit("/output")

    @keys.add("c-g", filter=writing)
    @keys.add("c-x", "c-e", filter=writing)
    async def edit(_: KeyPressEvent) -> None:
        if (text := await prompt.edit(draft.text, ".md")) is not None:
            draft.document = Document(text.removesuffix("\n"))


def _bind_answering(keys: KeyBindings, prompt: Prompt) -> None:
    choosing = Condition(lambda: isinstance(prompt.question, Choice)) & ~is_searching
    picking = Condition(lambda: isinstance(prompt.question, Pick) or bool(prompt.menu.items))

    def replay(event: KeyPressEvent, waiting: list[KeyPress]) -> None:
        event.key_processor.feed_multiple(waiting)
        event.key_processor.process_keys()

    @keys.add(Keys.Any, filter=choosing)
    def press(event: KeyPressEvent) -> None:
        assert isinstance(prompt.question, Choice)
        if event.data.isprintable():
            prompt.question.press(event.data)
        if prompt.question.answer.done():  # keys that came with it are for what follows, which isn't up yet
            asyncio.get_running_loop().call_soon(replay, event, event.key_processor.empty_queue())

    @keys.add("up", filter=picking)
    @keys.add("down", filter=picking)
    def move(event: KeyPressEvent) -> None:
        listed = prompt.question if isinstance(prompt.question, Pick) else prompt.menu
        listed.move(-1 if event.key_sequence[0].key == Keys.Up else 1)
