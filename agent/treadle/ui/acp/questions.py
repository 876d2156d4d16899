"""Puts approvals and questions to the person at the editor. Whatever is not a clear yes is a no."""

import os
from collections.abc import Sequence

from acp import Client, RequestError, schema
from pydantic import ValidationError

from treadle.core.frontend import Decision, Question
from treadle.ui.acp.content import CallContent, diff_content, edit_locations, fenced, plain, text_content
from treadle.ui.acp.updates import Updates
from treadle.ui.text.escaping import escape_controls, one_line
from treadle.ui.text.style import fit
from treadle_tools.grants import Proposal

_NO_ANSWER = (RequestError, ValidationError, ConnectionError)
_MAX_TITLE = 120
_YES = ("yes", "always", "keep")


class Questions:
    """One session's requests to the editor. Each must belong to a call, so one is made up where none runs."""

    def __init__(self, client: Client, session_id: str, updates: Updates) -> None:
        self._client = client
        self._session_id = session_id
        self._updates = updates

    async def approve(self, proposal: Proposal) -> Decision:
        always = f"Always allow {one_line(proposal.widest.words)}"
        options = [
            schema.PermissionOption(option_id="yes", name="Allow", kind="allow_once"),
            schema.PermissionOption(option_id="always", name=f"{always}, in this session", kind="allow_always"),
            schema.PermissionOption(option_id="keep", name=f"{always}, in this project", kind="allow_always"),
            schema.PermissionOption(option_id="no", name="Deny", kind="reject_once"),
        ]
        title = one_line(proposal.title)
        if proposal.syntax == "bash":
            title = fit(f"{title}: {one_line(proposal.detail)}", _MAX_TITLE)
        content = self._in_full(proposal)
        # A call shows either a question or its output, so a command that is already running is asked about alone.
        kind = self._updates.kind_of(proposal.call_id)
        if kind and (kind, proposal.grant.kind) != ("execute", "host"):
            answer = await self._ask_about_call(proposal, title, content, options)
        else:
            answer = await self._ask_alone(title, content, options)
        return Decision(answer in _YES, always=answer in ("always", "keep"), keep=answer == "keep", widen=True)

    async def choose(self, question: Question) -> str | None:
        """Ask with buttons. One of them always refuses, for an editor that answers by a rule."""
        keys = {f"option-{number}": option for number, option in enumerate(question.options)}
        options = [
            schema.PermissionOption(
                option_id=id, name=one_line(option.label), kind="reject_once" if option.key == "n" else "allow_once"
            )
            for id, option in keys.items()
        ]
        if all(option.kind == "allow_once" for option in options):
            options.append(schema.PermissionOption(option_id="none", name="Skip", kind="reject_once"))
        title = fit(one_line(question.text.strip().partition("\n")[0]), _MAX_TITLE)
        content = [] if title == question.text else text_content(plain(question.text))
        chosen = keys.get(await self._ask_alone(title, content, options) or "")
        return chosen.key if chosen else None

    async def fill_in(self, question: Question) -> str | None:
        """Ask with a form, in an editor that has them."""
        choices = [schema.EnumOption(const=option.key, title=one_line(option.label)) for option in question.options]
        field = schema.ElicitationStringPropertySchema(
            title="Answer", default=question.default or None, one_of=choices or None
        )
        form = schema.ElicitationSchema(type="object", properties={"answer": field})
        mode = schema.ElicitationFormSessionMode(session_id=self._session_id, requested_schema=form)
        try:
            response = await self._client.create_elicitation(message=escape_controls(question.text), mode=mode)
        except _NO_ANSWER:
            return None
        match response.model_dump():
            case {"action": "accept", "content": {"answer": str(answer)}}:
                return answer if not choices or any(answer == choice.const for choice in choices) else None
        return None

    async def trust(self, path: str, text: str, wants: str) -> str | None:
        options = [
            schema.PermissionOption(option_id="trust", name="Trust this file", kind="allow_always"),
            schema.PermissionOption(option_id="no", name="Go on without it", kind="reject_once"),
            schema.PermissionOption(option_id="never", name="Never ask about it again", kind="reject_always"),
        ]
        title = one_line(f"{path} wants to set {wants}")
        return await self._ask_alone(title, text_content(fenced(escape_controls(text))), options)

    def _in_full(self, proposal: Proposal) -> CallContent:
        """All of the proposal, with nothing in it invisible."""
        if proposal.edits:
            content = diff_content(proposal.edits, self._updates.cwd(), escape_controls)
        else:
            content = text_content(proposal.detail and fenced(escape_controls(proposal.detail), proposal.syntax))
        return content + text_content(proposal.warning)

    async def _ask_about_call(
        self, proposal: Proposal, title: str, content: CallContent, options: Sequence[schema.PermissionOption]
    ) -> str | None:
        call = schema.ToolCallUpdate(
            tool_call_id=proposal.call_id,
            title=title,
            kind=self._updates.kind_of(proposal.call_id),
            status="pending",
            content=content,
            locations=edit_locations(proposal.edits, self._updates.cwd()) or None,
        )
        answer = await self._request(call, options)
        if answer in _YES:
            self._updates.send(schema.ToolCallProgress(tool_call_id=proposal.call_id, status="in_progress"))
        return answer

    async def _ask_alone(
        self, title: str, content: CallContent, options: Sequence[schema.PermissionOption]
    ) -> str | None:
        id = f"question-{os.urandom(6).hex()}"
        self._updates.end_message()
        self._updates.send(schema.ToolCallStart(tool_call_id=id, title=title, status="pending", content=content))
        answer = None
        try:
            call = schema.ToolCallUpdate(tool_call_id=id, title=title, kind="other", content=content)
            answer = await self._request(call, options)
            return answer
        finally:
            chosen = [option.name for option in options if option.option_id == answer] or ["Not answered"]
            outcome = content + text_content(plain(chosen[0]))
            self._updates.send(schema.ToolCallProgress(tool_call_id=id, status="completed", content=outcome))

    async def _request(self, call: schema.ToolCallUpdate, options: Sequence[schema.PermissionOption]) -> str | None:
        try:
            response = await self._client.request_permission(
                session_id=self._session_id, tool_call=call, options=list(options)
            )
        except _NO_ANSWER:
            return None
        return response.outcome.option_id if isinstance(response.outcome, schema.AllowedOutcome) else None
