"""Commands for drafts. Their modules are imported only when one is used."""

import asyncio
import shlex

from treadle.errors import UsageError
from treadle.ui.slash.console import Console


async def list_drafts(console: Console, _: str) -> None:
    from treadle.ui import drafts

    console.tell(*await asyncio.to_thread(drafts.listing, console.harness.dirs) or ["No drafts."])


async def diff(console: Console, id: str) -> None:
    from treadle.ui import drafts

    console.show_diff(await drafts.diff(drafts.find(console.harness.dirs, id), console.harness.drafting.real))


async def drop(console: Console, id: str) -> None:
    from treadle.ui import drafts

    if not id:
        raise UsageError("Use /drop ID. /drafts lists them.")
    console.tell(await drafts.drop(console.harness.dirs, id))


async def apply(console: Console, typed: str) -> None:
    from treadle.ui import drafts

    harness = console.harness
    own = harness.drafting.draft
    try:
        words = shlex.split(typed)
    except ValueError as error:
        raise UsageError(f"/apply: {error}") from None
    flags = {word for word in words if word.startswith("--")}
    id, *paths = [word for word in words if word not in flags] or [own.id if own else ""]
    if not id or flags - {"--patch", "--markers", "--yes"}:
        raise UsageError("Use /apply ID [PATH…] [--patch] [--markers]. /drafts lists them.")
    draft = own if own and own.id.startswith(id) else drafts.find(harness.dirs, id)
    applying = drafts.Applying(
        draft,
        harness.drafting.real,
        console,
        yes="--yes" in flags,
        paths=[str(harness.settings.subfolder / path) for path in paths],
        patch="--patch" in flags,
        markers="--markers" in flags,
        allow_test_changes=harness.settings.allow_test_changes,
        is_open=draft is own,
    )
    await applying.run()
    if own:
        console.say("This session goes on in its draft, where /undo acts too. `treadle undo` acts on the workspace.")
    else:
        harness.agent.inbox.note("The user may have applied a draft. Read a file again before you change it.")
