"""The one way that a tool changes a file: plan it, ask, check that the file is as it was, checkpoint, write."""

import asyncio
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, replace

from treadle_tools.context import Context
from treadle_tools.disk import diff
from treadle_tools.disk.atomic import overwrite_file, replace_file
from treadle_tools.disk.encoding import MAX_FILE, as_utf8, is_binary
from treadle_tools.disk.safe_path import open_parent
from treadle_tools.files.document import Document
from treadle_tools.files.guard import ResolvedPath
from treadle_tools.files.seen import WHOLE
from treadle_tools.grants import Grant, Proposal, Risk
from treadle_tools.output import Output, Skipped, ToolError
from treadle_tools.secrets.redactor import MARKER
from treadle_tools.tasks import finish_in_thread
from treadle_tools.text import clip, counted, replace_surrogates

Transform = Callable[[bytes | None], bytes]  # from the file's content, or None if there is no file, to its new content
_MAX_SHOWN = 8000  # characters of a diff that the model is shown


@dataclass(frozen=True)
class _Rewrite:
    before: bytes | None
    after: bytes
    diff: str


async def revise(context: Context, tool: str, path: str, transform: Transform, intent: str) -> Output:
    """`intent` is what the model sent. It is all that a person can be shown of a guarded file that was never read."""
    context.files.secrets.share(intent)
    place = context.files.guard.locate(path)
    if "~" in place.relative.split("/"):
        raise ToolError("That would make a folder or file named ~. Give a path relative to the workspace.")
    if path.endswith("/"):
        raise ToolError("That path names a folder. Give a file's path; its folders are made as needed.")
    return await _Revision(context, tool, place, transform).run(intent)


@dataclass(frozen=True)
class _Revision:
    """One call that changes one file."""

    context: Context
    tool: str
    place: ResolvedPath
    transform: Transform

    @property
    def overwrites(self) -> bool:
        return self.tool != "edit_file"

    async def run(self, intent: str) -> Output:
        rewrite, theirs = await (self._agree_guarded(intent) if self.place.restriction else self._agree())
        if rewrite.before == rewrite.after:
            return Output(f"No change: {self.place.name} already holds exactly that.", summary="no change")
        final = rewrite if theirs is None else await asyncio.to_thread(self._edited, rewrite, theirs)
        async with self.context.workspace.checkpoints.track(self.place.path) as effect:
            links = await finish_in_thread(self._commit, final)
        note = await self.context.workspace.review(effect)
        output = self._report(rewrite, final, links)
        return replace(output, text=f"{output.text}\n[{note}]") if note else output

    async def _agree(self) -> tuple[_Rewrite, str | None]:
        rewrite = await asyncio.to_thread(lambda: self._prepare(self._current()))
        if rewrite.before == rewrite.after:
            return rewrite, None
        danger = await self.context.workspace.checkpoints.protection(self.place.path)
        return rewrite, await self._ask(danger, rewrite, protected=bool(danger))

    async def _agree_guarded(self, intent: str) -> tuple[_Rewrite, str | None]:
        """Ask before touching the file, on the strength of what the model has already been allowed to read."""
        known = self.context.files.seen.content(self.place.path)
        if known is None:
            theirs = await self._ask(self.place.restriction, replace_surrogates(intent))
            return await asyncio.to_thread(lambda: self._prepare(self._current())), theirs
        rewrite = await asyncio.to_thread(self._prepare, known)
        theirs = await self._ask(self.place.restriction, rewrite)
        await asyncio.to_thread(self._recheck, rewrite)
        return rewrite, theirs

    async def _ask(self, danger: str | None, change: _Rewrite | str, *, protected: bool = False) -> str | None:
        if self.context.files.guard.is_read_only(self.place):
            danger = danger or "a rule denies changes to it"
        title = f"{'Write' if self.overwrites else 'Edit'} {self.place.name}"
        if danger:
            title = f"{title} ({danger})"
            grant = self.context.files.guard.grant_for(self.place, "write")
            if protected and self.context.workspace.grants.cover(grant):  # by a folder above, which doesn't count
                grant = Grant("tool", f"Edit({self.place.name})")
        else:
            grant = Grant("edits")
        if isinstance(change, str):
            return await self.context.ask(
                Proposal(self.tool, "irreversible", title, grant, change, path=self.place.name)
            )
        text = Document(change.after).text
        # An editor would spoil the bytes that aren't UTF-8.
        editable = text if replace_surrogates(text) == text else None
        risk: Risk = "irreversible" if danger else "write"
        edits = diff.edits(self.place.name, change.diff)
        proposal = Proposal(self.tool, risk, title, grant, change.diff, "diff", editable, self.place.name, edits)
        return await self.context.ask(proposal)

    def _current(self) -> bytes | None:
        """The file's content, provided that the model has seen enough of it."""
        name = self.place.name
        with self.place.explaining("write"):
            try:
                file = self.place.open()
            except FileNotFoundError:
                return None
            with file:
                status = os.fstat(file.fileno())
                if status.st_size > MAX_FILE:
                    raise ToolError(f"{name} is over {MAX_FILE >> 20} MB. Change it with run_shell.")
                content = file.read()
        if is_binary(as_utf8(content[:8000])):
            raise ToolError(f"{name} is a binary file. Change or remove it with run_shell.")
        if not status.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH):
            raise ToolError(f"{name} is marked read-only. If it is meant to change, chmod it with run_shell first.")
        self._require_seen(content)
        return content

    def _require_seen(self, content: bytes) -> None:
        """Refuse to overwrite a file that the model hasn't seen whole. An edit needs only its match."""
        files = self.context.files
        name = self.place.name
        path = self.place.path
        if not self.overwrites or files.seen.knows_all(path, content):
            return
        if path not in files.seen:
            if content:
                raise Skipped(
                    f"Not written: {name} exists and you haven't read it. Call read_file on it, then try again."
                )
        elif not files.seen.matches(path, content):
            raise self._stale(files.seen.content(path), content)
        elif content:
            raise Skipped(f"Not written: you have read only part of {name}. Use edit_file, or read all of it first.")

    def _prepare(self, before: bytes | None) -> _Rewrite:
        try:
            after = self.transform(before)
        except ToolError as error:
            if before is not None and not self._may_quote(before):
                raise ToolError(f"The edit doesn't fit {self.place.name}. Read the file, then try again.") from None
            raise ToolError(self._shown(str(error))) from None
        if len(after) > MAX_FILE:
            raise ToolError(f"The file would be over {MAX_FILE >> 20} MB. Make it with run_shell.")
        marker = MARKER.encode()
        if as_utf8(after).count(marker) > as_utf8(before or b"").count(marker):
            raise ToolError(f"{MARKER} stands for a value that you can't see. Use edit_file on the text around it.")
        return _Rewrite(before, after, diff.unified(self.place.name, before, after))

    def _may_quote(self, content: bytes) -> bool:
        """Approval to change a guarded file is no approval to read it."""
        files = self.context.files
        return files.guard.may_read(self.place) or files.seen.matches(self.place.path, content)

    def _edited(self, rewrite: _Rewrite, theirs: str) -> _Rewrite:
        after = Document(rewrite.after).encode(replace_surrogates(theirs).replace("\r\n", "\n"))
        return _Rewrite(rewrite.before, after, diff.unified(self.place.name, rewrite.before, after))

    def _recheck(self, rewrite: _Rewrite) -> None:
        if (now := self._current()) != rewrite.before:
            raise self._stale(rewrite.before, now)

    def _commit(self, rewrite: _Rewrite) -> int:
        self._recheck(rewrite)
        with self.place.explaining("write"), open_parent(self.place.base, self.place.relative, create=True) as at:
            if rewrite.before is not None and self.context.files.guard.is_lent(self.place.path):
                overwrite_file(*at, rewrite.after)  # the sandbox knows its files in a shared /tmp by their inodes
                links = 0
            else:
                links = replace_file(*at, rewrite.after)
        seen = self.context.files.seen
        knew_all = self.overwrites or seen.knows_all(self.place.path, rewrite.before or b"")
        if knew_all or self._may_quote(rewrite.before or b""):
            seen.note(self.place.path, rewrite.after)
        if knew_all:
            seen.note_shown(self.place.path, WHOLE)
        return links

    def _stale(self, before: bytes | None, now: bytes | None) -> ToolError:
        if now is None:
            self.context.files.seen.forget(self.place.path)
            return Skipped(f"Not written: {self.place.name} was deleted or moved just now. Check with list_files.")
        message = f"Not written: {self.place.name} changed since you read it. Call read_file on it, then try again."
        if before is not None and not self.place.restriction:
            message += f" What changed:\n{self._shown(diff.unified(self.place.name, before, now))}"
        return Skipped(message)

    def _report(self, rewrite: _Rewrite, final: _Rewrite, links: int) -> Output:
        summary = diff.tally(final.diff)
        lines = final.after.count(b"\n") + (final.after[-1:] not in (b"", b"\n"))
        name = self.place.name
        text = f"Created {name} ({counted(lines, 'line')})." if final.before is None else f"Changed {name} ({summary})."
        if links:
            text += f" It was hard-linked: {counted(links, 'other name')} kept the old content."
        if final.after != rewrite.after:
            text += " The user edited your version before it was written. Their changes to it:\n"
            text += self._shown(diff.unified(name, rewrite.after, final.after))
        shown = self.context.files.secrets.redact(final.diff)
        return Output(text, summary=summary, diff=clip(shown, diff.MAX_SHOWN), edits=diff.edits(name, shown))

    def _shown(self, text: str) -> str:
        text = self.context.files.secrets.redact(text)
        return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}\n[Cut here. Use read_file to see the rest.]"
