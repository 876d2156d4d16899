"""Writes each trial and its trace to disk as it finishes, so that a suite can resume and its memory stays flat."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter

from treadle.config.state_dirs import StateDirs
from treadle.errors import UsageError, wrong_version
from treadle.evals.trial import Finished, Trial, TrialId, TrialSpec
from treadle.event_file import parse_event
from treadle.events import to_json
from treadle.session.log import LogFile

FORMAT = 1
_MAX_KEPT = 20  # unfinished runs


class Journal:
    """One run's file. After a header, it has two lines for each trial: its outcome and diff, then its events."""

    def __init__(self, specs: Sequence[TrialSpec], *, record: bool, resume: bool) -> None:
        first = [spec for spec in specs if spec.number == 1]
        self.earlier: list[Trial] = []  # the trials that need not run again
        self._keys = {spec.task.name: _key(spec) for spec in first if spec.rung == first[0].rung}
        self._offsets: dict[TrialId, int] = {}
        folder = StateDirs(Path()).state / "evals"
        for private in (folder.parent, folder):
            private.mkdir(mode=0o700, parents=True, exist_ok=True)
        suite = _hash([specs[0].kind, record, [(spec.task.folder, spec.settings) for spec in first]])
        oldest_first = sorted(folder.glob("*.jsonl"), key=_modified)
        own = [path for path in oldest_first if path.name.startswith(suite)]
        if resume and not own:
            raise UsageError("there is no unfinished run of these tasks with these options to resume")
        self._path = own[-1] if resume else folder / f"{suite}-{os.urandom(4).hex()}.jsonl"
        self._log = LogFile(self._path, "that run is still going on, in another Treadle")
        self._file = self._path.open("rb")
        if resume:
            self._log.drop_torn_line()
            self._read({spec.id for spec in specs})
        else:
            self._log.start(type="journal", version=FORMAT)
            for path in oldest_first[:-_MAX_KEPT]:
                path.unlink(missing_ok=True)

    def add(self, finished: Finished) -> None:
        trial = finished.trial
        head = json.dumps({"key": self._keys[trial.task], "trial": asdict(trial), "diff": finished.diff})
        self._offsets[trial.id] = os.fstat(self._file.fileno()).st_size
        self._log.append(f"{head}\n[{','.join(map(to_json, finished.events))}]")
        self._log.flush()

    def read(self, trial: Trial) -> Finished:
        self._file.seek(self._offsets[trial.id])
        diff = json.loads(self._file.readline()).get("diff", "")
        events = map(parse_event, json.loads(self._file.readline()))
        return Finished(trial, [event for event in events if event], diff)

    def close(self, *, keep: bool) -> None:
        if not keep:
            self._path.unlink(missing_ok=True)
        self._file.close()
        self._log.close()

    def _read(self, wanted: set[TrialId]) -> None:
        """A trial that ended in an error, or whose task has changed since, is run again."""
        trials = {}
        try:
            for key, trial, offset in self._entries():
                if trial.id in wanted and key == self._keys[trial.task] and trial.outcome != "error":
                    trials[trial.id] = trial
                    self._offsets[trial.id] = offset
        except (ValueError, KeyError, TypeError):
            raise UsageError(f"{self._path} is damaged. Run again without --resume") from None
        self.earlier = list(trials.values())

    def _entries(self) -> Iterator[tuple[str, Trial, int]]:
        file = self._file
        trials = TypeAdapter(Trial)
        if (version := json.loads(file.readline())["version"]) != FORMAT:
            raise wrong_version(self._path, version, FORMAT)
        while line := file.readline():
            entry = json.loads(line)
            offset = file.tell() - len(line)
            if not file.readline():  # killed between a trial's two lines
                os.truncate(self._path, offset)
                return
            yield entry["key"], trials.validate_python(entry["trial"]), offset


def _key(spec: TrialSpec) -> str:
    return _hash([spec.task.digest(with_recording=spec.kind == "replay"), spec.strict])


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _modified(path: Path) -> float:
    with suppress(FileNotFoundError):  # another run has just finished
        return path.stat().st_mtime
    return 0
