"""Seeded damage to sound input. FUZZ_SCALE multiplies the rounds, and FUZZ_SEED picks other ones."""

import copy
import json
import os
import random

_SEED = int(os.environ.get("FUZZ_SEED", 1))
_SCALE = float(os.environ.get("FUZZ_SCALE", 1))
_BYTES = [
    *(b"\0", b"\xff", b"\r", b"\r\n", b"\n", b"\t", b" ", b"\x1b[2J", b"\xef\xbb\xbf", "é‮".encode()),
    *(bytes([mark]) for mark in b"\"'`\\/[]{}()<>#;:=,.*?!$@~%&|-"),
    *(b"..", b"9" * 30, b"-1", b"[" * 2000, b"x" * 5000),
]
_VALUES = [
    *(None, True, 0, -1, 1.5, 10**30, 1e308),
    *("", " ", "\0", "\ud800", "\x1b[2J", "..", "/", "~nobody-here", "(", "{", "x" * 5000),
    *([], [None], [[]], ["x"], {}, {"": None}, {"type": []}),
]


def rounds(count):
    """The same dice, that many times."""
    dice = random.Random(_SEED)
    return [dice] * int(count * _SCALE)


def mangled_bytes(dice, data):
    for _ in range(dice.randint(1, 3)):
        start = dice.randint(0, len(data))
        end = start + dice.choice([0, 0, 1, 1, 4, 20, len(data)])
        elsewhere = dice.randint(0, len(data))
        middle = dice.choice([b"", dice.choice(_BYTES), dice.choice(_BYTES), dice.randbytes(1), data[elsewhere:][:20]])
        data = data[:start] + middle + data[end:]
    return data


def mangled_text(dice, text):
    return mangled_bytes(dice, text.encode()).decode(errors="replace")


def mangled_value(dice, value):
    """A copy of a list or table, with one of the values in it, at any depth, replaced or removed."""
    value = copy.deepcopy(value)
    holder, key = dice.choice(list(_places(value)))
    choice = dice.random()
    if choice < 0.15:
        del holder[key]
    elif choice < 0.4 and isinstance(holder[key], str):
        holder[key] = mangled_text(dice, holder[key])
    else:
        holder[key] = copy.deepcopy(dice.choice(_VALUES))
    return value


def mangled_file(dice, data):
    """JSON, and JSON lines, mostly stay well formed, so that the damage gets past the JSON parser."""
    for pieces in ([data], data.splitlines()):
        try:
            values = [json.loads(piece) for piece in pieces]
        except ValueError:
            continue
        if values and dice.random() < 0.8:
            return b"".join(json.dumps(value).encode() + b"\n" for value in mangled_value(dice, values))
    return mangled_bytes(dice, data)


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
