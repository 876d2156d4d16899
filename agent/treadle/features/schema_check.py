"""Checks a value against a JSON Schema. Run as a program, it checks the `[schema, value]` on its stdin."""

import asyncio
import json
import signal
import sys
from typing import Any

MAX_SECONDS = 10
_MAX_MISFITS = 10


async def misfits(schema: dict[str, Any], value: Any) -> list[str]:
    """Python can't interrupt a regular expression, so a schema with any is checked in a process that can be ended."""
    if '"pattern' not in json.dumps(schema):
        return _misfits(schema, value)
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(sys.executable, "-P", __file__, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        found, complaint = await child.communicate(json.dumps([schema, value]).encode())
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if child.returncode == -signal.SIGALRM:
        return [f"a text in it found no match with the schema's pattern in {MAX_SECONDS} seconds"]
    if child.returncode:
        return [f"it could not be checked: {complaint.decode(errors='replace').strip()[-200:]}"]
    return list(json.loads(found))


def _misfits(schema: dict[str, Any], value: Any) -> list[str]:
    from jsonschema import validators
    from referencing import Registry

    kind = validators.validator_for(schema)
    validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)][:_MAX_MISFITS]


if __name__ == "__main__":
    signal.alarm(MAX_SECONDS)  # which holds even if Treadle has been killed
    json.dump(_misfits(*json.load(sys.stdin)), sys.stdout)
