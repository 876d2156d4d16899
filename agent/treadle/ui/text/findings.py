"""Lists the set-up that was found, for `/context` and `treadle doctor`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from treadle.setup.findings import Finding
from treadle.ui.text.escaping import one_line

_OWN_FILE = ("skill", "command", "agent")  # each has a file to itself, so they are listed by their folder


def finding_lines(findings: Sequence[Finding], shown: Callable[[Path], str]) -> list[str]:
    """What is used and then what is not, with one line for all that share a kind, a place and a reason."""
    lines = []
    for title, unused in (("Loaded:", False), ("Found, and not used:", True)):
        groups: dict[tuple[str, Path | None, str], dict[str, None]] = defaultdict(dict)
        for finding in findings:
            if bool(finding.unused) == unused:
                groups[finding.kind, _place(finding), finding.unused or finding.remark][finding.name] = None
        lines += [title] if groups else []
        for (kind, place, words), names in groups.items():
            for name in names if kind == "hook" and not unused else [", ".join(filter(None, names))]:
                what = " ".join(filter(None, [kind, name, f"in {shown(place)}" if place else ""]))
                lines.append("  " + one_line(f"{what}: {words}" if words else what))
    return lines


def _place(finding: Finding) -> Path | None:
    if finding.source and finding.kind in _OWN_FILE and not finding.unused:
        return next((folder for folder in finding.source.parents if folder.name == f"{finding.kind}s"), finding.source)
    return finding.source
