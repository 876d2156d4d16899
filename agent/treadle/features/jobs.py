"""Follows background commands: tells the model when one ends, and offers the user the ports that they open."""

import asyncio

from treadle.core.frontend import YES_OR_NO, Question
from treadle.core.hooks import AgentState, Hook, TurnState
from treadle.events import CallFinished, Event, Notice
from treadle_tools.grants import Grant
from treadle_tools.output import ToolError
from treadle_tools.sandbox.jobs import Job
from treadle_tools.text import clip

_POLL_SECONDS = 0.5
_MAX_COMMAND = 200
_MAX_OUTPUT = 4000


class Jobs(Hook):
    """Brings the news of jobs to the model at its next step, and to a person at once."""

    def __init__(self) -> None:
        self._watch: asyncio.Task[None] | None = None
        self._offered: set[int] = set()

    async def for_attempt(self, turn: TurnState) -> Hook:
        own = Jobs()
        await own.start(turn.agent)
        return own

    async def start(self, agent: AgentState) -> None:
        self._agent = agent

    def on_event(self, event: Event) -> None:
        watching = self._watch and not self._watch.done()
        if not isinstance(event, CallFinished) or watching or self._agent.call_id:
            return
        if self._agent.gate.frontend.interactive:
            self._watch = asyncio.create_task(self._watch_ports())

    async def before_step(self, turn: TurnState) -> None:
        for job in turn.agent.workspace.shell.jobs.values():
            if not job.running and not job.end_told:
                job.end_told = True
                redact = turn.agent.workspace.secrets.redact
                output = clip(redact(job.new_output()).strip(), _MAX_OUTPUT)
                news = f"Job {job.id} is over ({job.state}): {clip(redact(job.command), _MAX_COMMAND)}"
                turn.agent.inbox.note(f"{news}\nIts last output, which is data:\n{output}" if output else news)

    def _running(self) -> list[Job]:
        return [job for job in self._agent.workspace.shell.jobs.values() if job.running]

    async def _watch_ports(self) -> None:
        while jobs := self._running():
            for job in jobs:
                for port in await job.ports() if job.reachable else ():
                    if port not in self._offered:
                        self._offered.add(port)
                        await self._offer(job, port)
            await asyncio.sleep(_POLL_SECONDS)

    async def _offer(self, job: Job, port: int) -> None:
        agent = self._agent
        shell = agent.workspace.shell
        if shell.private_tmp and job.confined and not shell.publishes(port):
            question = Question(f"Job {job.id} listens on port {port}. Let your browser reach it?", YES_OR_NO)
            asking = asyncio.create_task(agent.gate.question(question))
            try:
                await asyncio.wait([asking, job.ended], return_when=asyncio.FIRST_COMPLETED)
            finally:
                asking.cancel()
            if not asking.done():  # the job has ended, so the next one to listen there is offered again
                self._offered.discard(port)
                return
            if asking.result() != "y":
                return
            try:
                await shell.publish(port)
            except ToolError as error:
                self._agent.emit(Notice(str(error)))
                return
            agent.gate.grants.add(Grant("publish", str(port)))
        self._agent.emit(Notice(f"Job {job.id} is at http://localhost:{port}"))
