"""Reads the files in which git keeps its refs."""

import os
import re

_NAME = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def parse_packed(packed: bytes) -> dict[str, str]:
    """Each ref in a `packed-refs` file, with the object that it names."""
    lines = (line.partition(" ") for line in os.fsdecode(packed).split("\n"))
    return {ref: value for value, _, ref in lines if is_object_name(value)}


def without_packed(packed: bytes, ref: str) -> bytes:
    """With one ref dropped, and the line after it that peels a tag."""
    return re.sub(rb"(?m)^[0-9a-f]+ " + re.escape(os.fsencode(ref)) + rb"\n(\^[0-9a-f]+\n)?", b"", packed)


def is_object_name(value: str) -> bool:
    return _NAME.fullmatch(value) is not None


def target_of(head: str | None) -> str | None:
    """The ref that a symbolic ref, such as HEAD, points to."""
    return head.removeprefix("ref: ") if head and head.startswith("ref: ") else None


def short_name(ref: str) -> str:
    """As people say it: "branch main", "tag v1", "origin/main"."""
    for prefix, word in (("refs/heads/", "branch "), ("refs/tags/", "tag "), ("refs/remotes/", ""), ("refs/", "")):
        if ref.startswith(prefix):
            return word + ref.removeprefix(prefix)
    return ref
