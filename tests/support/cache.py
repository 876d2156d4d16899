"""The Messages API's prompt cache, by its published rules: what each request reads, writes and pays in full."""

import hashlib
import json

from support.rules import unmarked

CHARS_PER_TOKEN = 2.5
MIN_TOKENS = 512  # of a prefix that is cached
LOOK_BACK = 20  # blocks, from each mark
LIFETIMES = {"5m": 300, "1h": 3600}  # seconds from the start of the last request that used an entry


def tokens_in(value):
    return round(len(json.dumps(value, ensure_ascii=False, separators=(",", ":"))) / CHARS_PER_TOKEN)


class Cache:
    def __init__(self):
        self._entries = {}  # when each expires and its lifetime, by the hash of its prefix

    def usage(self, body, now):
        """The input side of the reply's usage."""
        keys, sizes, marks = _prefixes(body)
        in_reach = (at for mark in marks for at in range(max(0, mark - LOOK_BACK), mark + 1))
        hits = [at for at in in_reach if self._entries.get(keys[at], (0, 0))[0] > now]
        read = max((sizes[at] for at in hits), default=0)
        lifetimes = {at: self._entries[keys[at]][1] for at in hits}
        lifetimes |= {at: lifetime for at, lifetime in marks.items() if sizes[at] >= MIN_TOKENS}
        self._entries |= {keys[at]: (now + lifetime, lifetime) for at, lifetime in lifetimes.items()}
        cached = max((sizes[at] for at in lifetimes), default=0)
        return {
            "input_tokens": sizes[-1] - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
        }


def _prefixes(body):
    """For each block in the cache's order, the hash and the tokens of all up to it; and each mark's lifetime."""
    blocks = [(None, block) for block in (*body.get("tools", ()), *_blocks(body.get("system", [])))]
    settings = [body.get(name) for name in ("thinking", "output_config", "tool_choice")]  # a change loses the messages
    blocks += [([one["role"], settings], block) for one in body["messages"] for block in _blocks(one["content"])]
    digest = hashlib.sha256(body["model"].encode())
    keys, sizes, marks = [], [], {}
    for place, (context, block) in enumerate(blocks):
        digest.update(json.dumps([context, unmarked(block)], sort_keys=True).encode())
        keys.append(digest.digest())
        sizes.append(tokens_in(unmarked(block)) + (sizes[-1] if sizes else 0))
        if mark := block.get("cache_control"):
            marks[place] = LIFETIMES[mark.get("ttl", "5m")]
    return keys, sizes, marks


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
