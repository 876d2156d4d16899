"""`treadle sessions` lists this workspace's sessions, and `treadle show` prints one or writes it as a web page."""

import sys
from pathlib import Path

from treadle.cli.arguments import Parser
from treadle.config.roots import find_state
from treadle.config.settings import LATEST
from treadle.errors import UsageError
from treadle.session import index
from treadle.ui.text.escaping import escape_controls
from treadle.ui.text.numbers import date


def list_sessions(parser: Parser, argv: list[str]) -> int:
    parser.add_workspace()
    parser.add_argument("-n", "--limit", type=int, default=20, metavar="N", help="how many (default: 20)")
    given = parser.parse_args(argv)
    if given.limit < 1:
        raise UsageError(f"--limit must be above zero, not {given.limit}")
    entries = index.recent(find_state(given.workspace), given.limit)
    for entry in entries:
        print(f"{entry.id}  {date(entry.updated)}  {escape_controls(entry.title)}")
    if not entries:
        print("This workspace has no sessions yet.", file=sys.stderr)
    return 0


def show(parser: Parser, argv: list[str]) -> int:
    from treadle.session.session import stored_events
    from treadle.ui.trace.printer import Trace

    parser.add_workspace()
    parser.add_argument("id", nargs="?", default=LATEST, metavar="ID", help="default: the last session")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write a self-contained page")
    parser.add_argument("--full", action="store_true", help="print each call's whole output")
    given = parser.parse_args(argv)
    dirs = find_state(given.workspace)
    path = index.find(dirs, given.id)
    events = stored_events(path)
    if html := given.html:
        from treadle.session.timeline import timeline
        from treadle.ui.html.render import write_page

        write_page(html, "session.html", session=path.stem, project=dirs.workspace.name, turns=timeline(events))
        print(f"Wrote {escape_controls(str(html))}", file=sys.stderr)
        return 0
    trace = Trace(sys.stdout, full=given.full)
    for event in events:
        trace(event)
    return 0
