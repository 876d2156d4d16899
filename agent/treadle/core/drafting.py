"""Chooses where a session works: in the workspace, or in a draft."""

from contextlib import suppress
from dataclasses import replace

from treadle.config.state_dirs import StateDirs
from treadle.result import Result
from treadle.session import drafts
from treadle.session.drafts import Draft, DraftInfo
from treadle_tools.copies import KEEP, recover_swaps
from treadle_tools.workspace import Workspace


class Drafting:
    """A harness's open draft, if it has one. `workspace` is the draft's then, and otherwise the `real` one."""

    def __init__(self, real: Workspace, dirs: StateDirs, *, wanted: bool) -> None:
        self.real = real
        self.workspace = real
        self.draft: Draft | None = None
        self._dirs = dirs
        self._wanted = wanted

    async def follow(self, session: str, *, is_new: bool, named: Draft | None = None) -> None:
        """Open the draft that the session was in. If it had none, the draft that is open stays open."""
        draft = named or (None if is_new else drafts.of_session(self._dirs, session))
        if draft and not (self.draft and self.draft.id == draft.id):
            draft.lock()
        elif self._wanted and not self.draft:
            from treadle_tools.copies.private_copy import PrivateCopy  # slow to import

            draft = Draft(await PrivateCopy.make(self.real, self._dirs.copies), DraftInfo(session, ""))
        else:
            return
        await self.close()
        self.draft = draft
        try:
            self.workspace = await draft.copy.open(self.real, publish=True)
            await recover_swaps(self.workspace)
        except BaseException:
            await self.close()
            raise

    def begin_turn(self, session: str, prompt: str) -> str | None:
        """Returns the draft's id. From here on, the draft outlasts the process."""
        if draft := self.draft:
            title = draft.info.title or prompt
            draft.info = replace(draft.info, session=session, title=title, status="interrupted", is_attempt=False)
            return draft.save().id
        return None

    def end_turn(self, turn: int, result: Result) -> None:
        if draft := self.draft:
            # Record an empty turn in the real workspace, or a script's `undo` would undo an earlier run.
            self.real.checkpoints.begin_turn(draft.info.session, turn, draft.info.title)
            subfolder = str(self.real.options.subfolder) if result.verify else draft.info.subfolder
            verify = result.verify.command if result.verify else draft.info.verify
            draft.info = replace(draft.info, status=result.status, verify=verify, subfolder=subfolder)
            with suppress(OSError):  # it is still there, as it was when the turn began
                draft.save()

    async def close(self) -> None:
        """A draft that never had a turn is not kept."""
        if draft := self.draft:
            if self.workspace is not self.real:
                await self.workspace.close()
            self.workspace = self.real
            self.draft = None
            if not (draft.copy.folder / KEEP).exists():
                await draft.copy.delete()
            draft.copy.release()
