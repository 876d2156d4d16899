"""Works out what to take out of a transcript that the API has rejected, so that the session can go on."""

from treadle.events import Repaired
from treadle.model.provider import THINKING, Rejected, has_image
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
    images = [place for place, block in blocks.items() if has_image(block)] if error.images else []
    # The place that an error gives for an image may not be the request's own.
    if error.block and error.block in (images or blocks):
        return Repaired(f"removed one block from the history, after this: {error}", [error.block])
    if error.too_many and len(images) > 1:
        return Repaired(f"removed the older images from the history, after this: {error}", images[: len(images) // 2])
    if images:
        return Repaired(f"removed the images from the history, after this: {error}", images)
    return None
