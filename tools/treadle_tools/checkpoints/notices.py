"""What the model is told of the guarding. Words that no result can carry wait in files, which any process can leave."""

import hashlib
import shlex
import time
from contextlib import suppress
from pathlib import Path

from treadle_tools.checkpoints.effect import some
from treadle_tools.text import escape_newlines

_ASK = 'If it is needed, run it with access "unconfined", which asks the user.'
_USE_A_TOOL = "If it is needed, make it with write_file or edit_file, which ask the user."


def reverted(paths: list[str], recovery: int | None, failed: list[str]) -> str:
    note = f"Reverted the change to {some(paths)}: git or an agent would obey it, outside the sandbox. {_USE_A_TOOL}"
    note += f" The user can get it back with `treadle recover {recovery}`." if recovery else ""
    return note + (f" Tell the user: reverting failed for {some(failed)}." if failed else "")


def write_refused(path: str, why: str) -> str:
    return f"The sandbox refused a change to {escape_newlines(path)}: {why}. {_USE_A_TOOL}"


def changed_by_others(paths: list[str]) -> str:
    return (
        f"{some(paths)} changed while a command ran, and git or an agent obeys it. No command was seen "
        "to write it, so it stays. The user should check it, unless the change is theirs."
    )


def setting_refused(config: str, settings: list[str]) -> str:
    if not settings:
        return f"The sandbox keeps {escape_newlines(config)} read-only. `git config` can save harmless settings there."
    return f"The sandbox refused to save {some(settings)} in {escape_newlines(config)}: git might run it. {_ASK}"


def git_stopped(path: str, left: list[str]) -> str:
    note = (
        f"The sandbox doesn't let git change {escape_newlines(path)}, so git stopped halfway, whatever it printed. "
        f"All that this command changed has been taken back{f', except {some(left)}' if left else ''}."
    )
    return f"{note} {_ASK}"


def job_stopped_git(path: str) -> str:
    return f"The sandbox kept git in a background job from changing {escape_newlines(path)}. Check `git status`."


def worktree_kept() -> str:
    return "Git takes a worktree that the sandbox hides for a missing one. It does exist, so it stays registered."


def unsaved_refused(key: str, path: str) -> str:
    return (
        f"The sandbox refused a write to {escape_newlines(key)}: there is no room to keep a copy for undo. "
        f"The user can allow it with --allow-write {escape_newlines(shlex.quote(path))}"
    )


def uncovered(path: str) -> str:
    return f"Undo doesn't cover what changes in {escape_newlines(path)}, as so much does. With --add-dir, it would."


def changed_unseen(paths: list[str]) -> str:
    return f"{some(paths)} changed during a command that Treadle couldn't follow. Undo doesn't cover that."


def tree_kept(path: str, recovery: int) -> str:
    return f"The user can get the earlier {escape_newlines(path)} back with `treadle recover {recovery}`."


def save_kept(path: str, recovery: int | None) -> str:
    return (
        f"Someone else saved {escape_newlines(path)} during the command, which then removed or replaced it. "
        f"The user can get that version back with `treadle recover {recovery}`."
    )


def unlocked(folders: list[str]) -> str:
    return f"Made {some(folders)} readable by its owner again: undo has to see into every folder."


class PendingNotices:
    """Words for the model that wait for the next tool result."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self.waiting: list[str] = []
        self.told: set[str] = set()  # during the latest command

    def tell_once(self, note: str) -> None:
        if note not in self.told:
            self.told.add(note)
            self.waiting.append(note)

    def take(self) -> list[str]:
        notes, self.waiting = self.waiting, []
        return notes

    def post(self, session: str) -> list[str]:
        """For when no result is left to carry them: they come with the session's next turn."""
        for note in self.waiting:
            post(self._store, session, note)
        return self.take()


def post(store: Path, session: str, text: str) -> None:
    with suppress(OSError):  # a full disk must not fail an undo that worked
        folder = _folder(store, session)
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f"{time.time_ns()}.draft"
        draft.write_text(text, "utf-8", "replace")
        draft.rename(draft.with_suffix(".txt"))


def take(store: Path, session: str) -> list[str]:
    texts = []
    with suppress(OSError):
        for path in sorted(_folder(store, session).glob("*.txt")):
            texts.append(path.read_text("utf-8"))
            path.unlink()
    return texts


def forward(source: Path, store: Path, session: str) -> None:
    for text in take(source, session):
        post(store, session, text)


def _folder(store: Path, session: str) -> Path:
    return store / "notices" / hashlib.sha256(session.encode()).hexdigest()[:24]
