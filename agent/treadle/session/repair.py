"""Reads the API's complaint about a history, and works out what to take out so that the session can go on."""

import re

from treadle.events import Block, Repaired
from treadle.model.provider import THINKING
from treadle.session.transcript import Transcript

_PLACE = re.compile(r"messages[.\[](\d+)\]?\.content[.\[](\d+)")
_ABOUT_THINKING = re.compile(r"bound to a different conversation|signature|thinking.{0,3} block", re.I)


def repair(transcript: Transcript, complaint: str) -> Repaired | None:
    """None if the fault is not in the history. The API has no codes for these, so its words are matched."""
    if "cache_control" in complaint:
        return None
    # Without what the user has just asked for, the turn would seem to succeed having done nothing.
    blocks = {
        (m, b): block
        for m, message in enumerate(transcript.messages)
        for b, block in enumerate(message["content"])
        if message["role"] == "assistant" or transcript.words[-1] not in block.get("text", "")
    }
    if _ABOUT_THINKING.search(complaint) and any(block["type"] in THINKING for block in blocks.values()):
        return Repaired(f"dropped the model's earlier thinking, after this: {complaint}")
    if (named := _PLACE.search(complaint)) and (place := (int(named[1]), int(named[2]))) in blocks:
        return Repaired(f"removed one block from the history, after this: {complaint}", [place])
    if "image" in complaint.lower() and (images := [place for place, block in blocks.items() if _has_image(block)]):
        return Repaired(f"removed the images from the history, after this: {complaint}", images)
    return None


def _has_image(block: Block) -> bool:
    inner = block.get("content")
    return block["type"] == "image" or (isinstance(inner, list) and any(map(_has_image, inner)))
