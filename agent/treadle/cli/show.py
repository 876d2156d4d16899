"""`treadle show`: a past session's trace, in the terminal or as a web page."""

import sys
from pathlib import Path

from treadle.config.state_dirs import StateDirs
from treadle.session import index
from treadle.session.session import stored_events
from treadle.ui.text.escaping import escape_controls
from treadle.ui.trace.printer import Trace


def main(root: Path, id: str, html: Path | None, full: bool) -> int:
    path = index.find(StateDirs(root), id)
    events = stored_events(path)
    if html:
        from treadle.session.timeline import timeline
        from treadle.ui.html.render import write_page

        write_page(html, "session.html", session=path.stem, project=root.name, turns=timeline(events))
        print(f"Wrote {escape_controls(str(html))}", file=sys.stderr)
        return 0
    trace = Trace(sys.stdout, full=full)
    for event in events:
        trace(event)
    return 0
