"""Where to ask Claude to cache a conversation, in any API that reaches it."""

from treadle.model.provider import Message

CACHED = {"cache_control": {"type": "ephemeral"}}


def places_to_mark(messages: list[Message]) -> list[int]:
    """The last message, and the one that ended the request before.

    The server looks for a cached prefix only 20 blocks back from a mark, and a step of many calls adds more than that.
    """
    last = len(messages) - 1
    replied = next((place for place in range(last, 0, -1) if messages[place]["role"] == "assistant"), None)
    return [replied - 1, last] if replied else [last]
