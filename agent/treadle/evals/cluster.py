"""Runs trials on a Dask cluster. A spec takes its task's files along, and the worker brings its own credentials."""

import asyncio
import io
import os
import tarfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from treadle.errors import UsageError
from treadle.evals.hiding import VAULT, temporary
from treadle.evals.stage import keep_workspace
from treadle.evals.suite import RunTrial
from treadle.evals.task import WORKSPACE
from treadle.evals.trial import Finished, TrialSpec, run_trial

MAX_ARCHIVE = 512 << 20  # bytes
_WAIT_SECONDS = 30  # for the scheduler and then for a first worker


@asynccontextmanager
async def cluster(address: str) -> AsyncIterator[tuple[RunTrial, int]]:
    """Yields what runs a spec there, and how many the workers can run at once."""
    try:
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs Treadle installed with its `cluster` extra") from None
    dask: Any = distributed
    try:
        client = await dask.Client(address, asynchronous=True, timeout=_WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"can't reach the scheduler {address}: {error}") from None

    async def run(spec: TrialSpec) -> Finished:
        future = None
        try:
            # The scheduler keeps a spec's arguments, so it can hand the spec on if its worker dies.
            future = client.submit(work, spec, await asyncio.to_thread(_pack, spec), pure=False)
            finished: Finished
            finished, workspace = await future
            return await _kept_here(spec, finished, workspace) if workspace else finished
        except Exception as error:
            return Finished(spec.as_error(f"the cluster could not run it: {type(error).__name__}: {error}"))
        finally:
            if future:
                future.release()

    try:
        try:
            await client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise UsageError(f"the scheduler {address} has no workers") from None
        yield run, sum((await client.nthreads()).values())
    finally:
        await client.close()


def work(spec: TrialSpec, archive: bytes) -> tuple[Finished, bytes] | None:
    """On a worker's thread. The bytes are an archive of the trial's workspace, if that is to be kept."""
    from distributed.worker import get_worker

    worker: Any = get_worker()
    # Dask may spill another spec's archive to its own folder.
    spec = replace(spec, hidden=(*spec.hidden, Path(worker.local_directory).parent))
    return asyncio.run(_while_wanted(spec, archive, worker.state.tasks[worker.get_current_task()]))


async def _while_wanted(spec: TrialSpec, archive: bytes, state: Any) -> tuple[Finished, bytes] | None:
    """Run the trial until Dask cancels its task. Dask can't stop a thread, so the trial would go on spending."""
    async with temporary(VAULT) as folder:
        running = asyncio.create_task(run_trial(_unpack(spec, archive, folder)))
        while not running.done() and state.state != "cancelled":
            await asyncio.wait([running], timeout=0.25)
        running.cancel()
        await asyncio.wait([running])
        if running.cancelled():
            return None
        finished = running.result()
        kept = finished.trial.kept
        try:
            return finished, _archive({WORKSPACE: Path(kept)}, "workspace") if kept else b""
        except ValueError:  # too large to send, which is no reason to lose the verdict
            return replace(finished, trial=replace(finished.trial, kept=None)), b""


async def _kept_here(spec: TrialSpec, finished: Finished, archive: bytes) -> Finished:
    assert spec.keep_failed
    async with temporary(VAULT) as folder:
        await asyncio.to_thread(_extract, archive, folder)
        place = await asyncio.to_thread(keep_workspace, folder / WORKSPACE, spec.keep_failed, spec.id)
    return replace(finished, trial=replace(finished.trial, kept=str(place)))


def _pack(spec: TrialSpec) -> bytes:
    members = {"schema.json": spec.settings.schema} if spec.settings.schema else {}
    for part in spec.task.folder.iterdir():
        # The links that a trial would follow lead nowhere on a worker.
        for path in part.iterdir() if part.is_dir() and part.name != WORKSPACE else [part]:
            if path.exists():
                members[f"task/{path.relative_to(spec.task.folder)}"] = path.resolve()
    return _archive(members, "task")


def _unpack(spec: TrialSpec, archive: bytes, folder: Path) -> TrialSpec:
    _extract(archive, folder)
    settings = replace(spec.settings, schema=spec.settings.schema and folder / "schema.json")
    task = replace(spec.task, folder=folder / "task")
    return replace(spec, task=task, settings=settings, keep_failed=spec.keep_failed and folder / "kept")


def _archive(members: dict[str, Path], what: str) -> bytes:
    def within_limit(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        if archive.tell() + entry.size > MAX_ARCHIVE:
            raise ValueError(f"the {what} is over {MAX_ARCHIVE >> 20} MB")
        return entry

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, path in members.items():
            tar.add(path, name, filter=within_limit)
    return archive.getvalue()


def _extract(archive: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(
            folder, filter=lambda entry, _: entry.replace(uid=os.getuid(), gid=os.getgid(), uname="", gname="")
        )
