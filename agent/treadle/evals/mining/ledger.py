"""What came of each commit that was tried, kept beside the tasks so that mining can stop and go on."""

import json
from pathlib import Path

from treadle.errors import UsageError, wrong_version
from treadle.evals.mining.commits import Skip
from treadle.session.log import LogFile

FORMAT = 1
NAME = ".mined.jsonl"


class Ledger:
    """After a header, a line for each commit. A skip holds only for the check that it was found with."""

    def __init__(self, folder: Path, check: str) -> None:
        self.mined: set[str] = set()  # even if the user has since deleted the task
        self.skipped: dict[str, Skip] = {}
        self.has_passed = False  # this check, at any commit
        self._check = check
        self._log = LogFile(folder / NAME, f"another Treadle is mining into {folder}")
        self._log.drop_torn_line()
        self._log.start(type="mined", version=FORMAT)
        self._log.flush()
        self._read(folder / NAME)

    def add(self, commit: str, skip: Skip | None) -> None:
        self._log.append(json.dumps({"commit": commit, "check": self._check, "skip": skip and skip.name.lower()}))
        self._log.flush()

    def close(self) -> None:
        self._log.close()

    def _read(self, path: Path) -> None:
        try:
            header, *entries = map(json.loads, path.read_bytes().splitlines())
            if header["version"] != FORMAT:
                raise wrong_version(path, header["version"], FORMAT)
            for entry in entries:
                self.has_passed |= entry["check"] == self._check and entry["skip"] != "no_message"
                if entry["skip"] is None:
                    self.mined.add(entry["commit"])
                elif entry["check"] == self._check:
                    self.skipped[entry["commit"]] = Skip[entry["skip"].upper()]
        except (ValueError, KeyError, TypeError, AttributeError):
            advice = "Delete it: the tasks stay, and skipped commits are tried again"
            raise UsageError(f"{path} is damaged. {advice}") from None
