"""Plan mode: the model explores, and changes nothing until the user accepts its plan."""

from dataclasses import replace
from pathlib import Path

from treadle.config.modes import Mode
from treadle.core.frontend import Option, Question
from treadle.core.hooks import Adjust, AgentState, Ending, Hook, TurnState
from treadle.events import CallStarted, Presented
from treadle_tools.builtin.job import MAX_SECONDS, command_output
from treadle_tools.builtin.run_shell import run_shell
from treadle_tools.context import Context
from treadle_tools.grants import Denied, Grants, Proposal
from treadle_tools.output import Output, ToolError
from treadle_tools.sandbox import denials
from treadle_tools.sandbox.capture import Capture
from treadle_tools.tasks import finish
from treadle_tools.tool import Tool, tool

THROWN_AWAY = "Plan mode: this ran in a throwaway copy with no network, and none of its changes are kept."
_HARMLESS = ("read", "env", "secret")  # the grants by which nothing outside the copy can change
_ACCEPTS: dict[str, Mode] = {"y": "ask", "a": "auto"}
_VERDICT = Question(
    "Go ahead with this plan?",
    (
        Option("y", "Yes, in ask mode"),
        Option("a", "Yes, in auto mode"),
        Option("e", "Edit it first"),
        Option("n", "No, and say what to change if you like"),
    ),
)


class Plan(Hook):
    """Offers `propose_plan`. Where nobody stays to accept a plan, it is the turn's answer."""

    def __init__(self, copies: Path) -> None:
        self.tools = [tool(self.propose_plan)]
        self._copies = copies
        self._agent: AgentState | None = None

    def offers(self, tool: Tool, wanted: bool) -> bool:
        """Once offered it stays, since a change of tools costs the cache."""
        if not (agent := self._agent):
            return False
        return agent.gate.mode == "plan" or any(known["name"] == tool.name for known in agent.transcript.tools)

    async def start(self, agent: AgentState) -> None:
        self._agent = agent

    async def before_turn(self, turn: TurnState) -> None:
        self._turn = turn

    async def before_call(self, turn: TurnState, call: CallStarted) -> Adjust | None:
        """Many tests have to build first, so a command may write where that leaves no trace."""
        agent = turn.agent
        writes = call.arguments.get("access") in (None, "write") and not call.arguments.get("background")
        if agent.gate.mode != "plan" or agent.tools.get(call.name) is not run_shell or not writes:
            return None
        await agent.workspace.shell.start()
        in_a_copy = replace(run_shell, run=tool(self._run_in_a_copy).run)
        return Adjust(in_a_copy) if agent.workspace.shell.confined else None

    async def before_stop(self, turn: TurnState, ending: Ending) -> Ending | None:
        return ending if turn.agent.gate.mode == "plan" else None  # there is no work yet for a check to judge

    async def propose_plan(self, context: Context, plan: str) -> Output:
        """In plan mode, give the user your plan: what changes, where, and how you will check it."""
        agent = self._turn.agent
        if agent.gate.mode != "plan":
            raise ToolError("This session is not in plan mode, so go ahead with the work.")
        if not (plan := context.workspace.secrets.redact(plan.strip())):
            raise ToolError("The plan is empty.")
        agent.emit(Presented(plan))
        if not agent.gate.frontend.interactive:
            return self._end_with(plan, "The plan has been handed to the user.", "proposed")
        key, final = await self._put_to_the_user(plan)
        edited = "" if final == plan else f" They edited it, and this is their version:\n\n{final}"
        if key in _ACCEPTS:
            agent.gate.mode = _ACCEPTS[key]
            return Output(f"The user accepted the plan. Carry it out now.{edited}", summary="accepted")
        note = await agent.gate.question(Question("What should change?")) if key else None
        if note and note.strip():
            return Output(f"The user sent the plan back, saying: {note.strip()}{edited}", summary="sent back")
        return self._end_with(final, f"The user has not accepted the plan. Wait for them.{edited}", "not accepted")

    async def _run_in_a_copy(
        self, context: Context, command: str, access: str = "write", timeout: float = 120, background: bool = False
    ) -> Output:
        from treadle_tools.copies.private_copy import PrivateCopy  # slow to import

        real = context.workspace
        capture = Capture(real.scratch / "output", context.show)  # where a long output outlasts the copy
        copy = await PrivateCopy.make(real, self._copies)
        try:
            workspace = await copy.open(real, grants=Grants(grant for grant in real.grants if grant.kind in _HARMLESS))
            try:
                with workspace.shell.proxy.asking(_refuse):
                    done = await workspace.shell.run(
                        command, timeout=min(timeout, MAX_SECONDS), leave=context.leave, capture=capture
                    )
                notes = [*denials.refusals(workspace.shell), THROWN_AWAY]
            finally:
                await finish(workspace.close())
        finally:
            await copy.delete()
        state = "timed out" if done.exit_code is None else f"exit {done.exit_code}"
        return command_output(done.output, notes, state, done.exit_code != 0, summary=f"{state}, in a throwaway copy")

    async def _put_to_the_user(self, plan: str) -> tuple[str | None, str]:
        """Their verdict, and the plan as they left it."""
        agent = self._turn.agent
        while (key := await agent.gate.question(_VERDICT)) == "e":
            edited = await agent.gate.question(Question("Edit the plan.", default=plan, long=True))
            if (edited := (edited or "").strip()) and edited != plan:
                plan = edited
                agent.emit(Presented(agent.workspace.secrets.redact(plan)))
        return key, plan

    def _end_with(self, plan: str, told: str, summary: str) -> Output:
        self._turn.proposed = Ending("done", answer=plan)
        return Output(told, summary=summary)


async def _refuse(proposal: Proposal) -> None:
    raise Denied(f"Not done ({proposal.title}): no command has a network until a plan is accepted.")
