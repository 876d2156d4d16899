"""Works out what to take out of a transcript that the API has rejected, so that the session can go on."""

from treadle.events import Block, Repaired
from treadle.model.provider import THINKING, Rejected
from treadle.session.transcript import Transcript


def repair(transcript: Transcript, error: Rejected) -> Repaired | None:
    """None if the fault is not in the transcript."""
    # Without what the user has just asked for, the turn would seem to succeed having done nothing.
    blocks = {
        (m, b): block
        for m, message in enumerate(transcript.messages)
        for b, block in enumerate(message["content"])
        if message["role"] == "assistant" or transcript.words[-1] not in block.get("text", "")
    }
    if error.thinking and any(block["type"] in THINKING for block in blocks.values()):
        return Repaired(f"dropped the model's earlier thinking, after this: {error}")
    if error.block and error.block in blocks:
        return Repaired(f"removed one block from the history, after this: {error}", [error.block])
    if error.images and (images := [place for place, block in blocks.items() if _has_image(block)]):
        return Repaired(f"removed the images from the history, after this: {error}", images)
    return None


def _has_image(block: Block) -> bool:
    inner = block.get("content")
    return block["type"] == "image" or (isinstance(inner, list) and any(map(_has_image, inner)))
