"""The failure that a person can mend, and that therefore gets one clear line and no traceback."""


class UsageError(Exception):
    """Wrong usage or settings. The command exits with 2."""


def wrong_version(path: object, found: object, known: int) -> UsageError:
    return UsageError(f"{path} has format version {found}, and this Treadle reads version {known}")


def suggestion(word: str, known: list[str]) -> str:
    from difflib import get_close_matches

    return "".join(f"; did you mean {match!r}?" for match in get_close_matches(word, known, n=1))
