"""Finds the secret values in a text: by a token's own format, by a setting's name, or by how random a value looks.

The patterns are compiled when they are first used, so that a session with no secrets starts without them.
"""

import os
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, pairwise

from treadle_tools.disk.linear_regex import Matcher, matcher

# The start that an issuer gives its tokens, and the shape of the rest.
_FORMATS = {
    r"gh[pousr]_|github_pat_|npm_|hf_|r8_|gsk_|xai-|pplx-|dop_v1_|sbp_|sb_secret_|lin_api_|ntn_": r"\w{30,255}",
    r"glpat-|gl[dr]t-|dckr_pat_|GOCSPX-|hv[sb]\.|ya29\.|pypi-AgE|sntry[su]_|tskey-|ATATT3": r"[\w=-]{20,600}",
    r"sk-(?:ant-(?:[a-z]{3,5}\d\d-)?|proj-|svcacct-|or-v1-)?": r"[\w-]{32,255}",
    r"[sr]k_(?:live|test)_|whsec_|shp(?:at|ca|pa|ss)_": r"[A-Za-z0-9]{20,255}",
    r"xox[abeprs]-|xapp-": r"\d[\w-]{20,255}",
    r"AKIA|ASIA": r"[A-Z2-7]{16}\b",
    r"AIza": r"[\w-]{35}",
    r"SG\.": r"[\w-]{22}\.[\w-]{43}",
    r"AGE-SECRET-KEY-1": r"[A-Z0-9]{58}",
}
PREFIX = "|".join(_FORMATS)
_TOKEN = "|".join(f"(?:{start}){rest}" for start, rest in _FORMATS.items())
_PRIVATE_KEY = r"PRIVATE KEY(?: BLOCK)?-----((?:[\w\s+/=:,\\]|-(?!-)){40,20000}+)"
_KEY_LINE = r"\\[nr]|([A-Za-z0-9+/]{16,}+=*)"
_IN_URL = r"://(?:[^\s/:@\"']{0,200}+:([^\s/\"']{1,500})|([\w-]{20,500}+):?)@(?=[\w\[])"
_HEADER = r"(?i)authorization[\"']?[:=] ?[\"']?(?:basic|bearer|token) ([\w+/=.~-]{12,8000})"
_PASSWORD_FILE = r"(?m)\bpassword +([^\s=:]\S*)|^(?:[^:\s=]++:){4}(\S+)"  # .netrc and .pgpass
_SETTING = (
    r"""(?<![\w.-])([\w.-]{1,80}+)["']?[ \t]{0,40}[=:](?!//)[ \t]{0,40}"""
    r"""(?:"((?:[^"\\]|\\.){0,8000}+)"|'([^']{0,8000}+)'|([^\s{\[#][^\r\n]*))"""
    r"""|<([\w.-]{1,80}+)>([^<\r\n]{1,8000}+)</"""
)
# A list, or a YAML value that starts on the next line.
_BLOCK = r"""(?<![\w.-])([\w.-]{1,80}+)["']? ?[=:] ?(\[[^\]]{1,8000}+|[|>]?-?\r?\n(?:[ \t]++[^:\n]++\n?){1,200}+)"""
_PARAMETER = r"(?:^|[?&;, {])\\?\"?([\w.-]{1,40})\\?\"? ?[=:] ?\\?\"?([^\s&;,\"\\]+)"
_ITEM = r"""(?m)(?:^[ \t]++(?:- )?|["'])([^\s"':,\]]{4,}+)(?=["'](?!\s*:)|\s*$)"""
_ODD_VARIABLE = r"""(?m)^(?:export )?([A-Z\d_]{1,80}+)=([{\[#][^\s"']++)\r?$"""  # it starts like a list or a comment
_EXPRESSION = r"""[A-Za-z_.]+|[A-Za-z_][\w.]*(\[.*|\([^"']*)"""  # a string in a call may be a default secret
_STRING = r"""(["']).*?\1"""
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+"
# A password that a person made up: a word with digits and a symbol, or a chain of four words or more.
_CHOSEN = r"(?=.*[A-Za-z]{3})(?=.*\d)(?=.*[!#$%&*]|.*@\d+$)[\w!@#$%&*-]{8,64}|[a-z]{3,9}(?:-[a-z]{3,9}){3,}"
# So may any words be, in a file that is kept for secrets, unless they are a usual setting.
_WORDY = (
    r"(?!(?i:development|production|testing|localhost|disabled|required|optional|automatic|standard|postgres(ql)?)$)"
    r"(?=.{8})[^\W\d_]+\d*(?:[ -][^\W\d_]+\d*)*"
)
_SPOKEN = r"(?i)(?=.*[aeiouy])(?=.*[g-z])"  # it has a vowel, and is not hexadecimal

_SECRET_NAME = (
    r"secret|token|pass(word|wd|phrase)|credential|(?<!by)(?<!com)pass(_|\d*$)|key(s?_|s?\d*$)"
    r"|(^|_)(pwd?|salt|pepper|pat)(_|\d*$)|(^|_)(auth|authorization|dsn|sig|signature|cookie|mnemonic|pin)_?\d*$"
    r"|pass(code|wor[dt])|kennwort|wachtwoord|contrase|(^|_)(creds?|psk|senha|clave|mdp|(seed|recovery)_(phrase|words))$"
)
# Under these endings a value is plain, even if it looks random or the name starts like a secret's.
_OPEN_NAME = (
    r"(^|_)(id|sha|commit|version|dir|\w*path|file|home|root|prefix|ur[il]|endpoint|name|length|size|limit|timeout|ttl"
    r"|expir\w+|lifetime|minutes|seconds|hours|days|tokens|algorithm|header|method|type|enabled?|required|issuer"
    r"|audience|(partition|sort|primary|cache|routing|public|publishable|site)_key)$"
)
# These say so only where the name doesn't also say "password", and the value doesn't look random.
_PLAIN_NAME = (
    r"(^|_)(user|username|hosts?|hostname|domain|port|env|environment|mode|level|region|zone|bucket|folder|sock|model"
    r"|project|app|module|provider|driver|image|tag|branch|email|locale|lang|tz|timezone|db|database|schema|format"
    r"|title|profile|origins?|backend|hash|flags|topic|queue|table|index|cluster|service|namespace|slug|group"
    r"|adapter|connection|store|storage|cache|engine|dialect|transport|mailer|channel|strategy|policy|target|platform"
    r"|stage|role|scopes?|language|currency|country|company|org|organization|team|owner|author|brand|theme|colou?r|font"
    r"|greeting|message|text|label|description|subject|from|collection|deployment|network|chain|browser|features?)$"
)
_NO_VALUE = (
    r"(?i:true|false|yes|no|on|off|none|null|nil|undefined)|\d{1,3}|\W*"
    r"|\$[A-Z_][A-Z\d_]*|\$\{.*\}|\$\(.*\)|<[\w -]*>|\{\{.*\}\}"
)


@dataclass(frozen=True)
class Found:
    """A secret value, at `start` in its text."""

    value: str
    start: int
    written: str = ""  # with what stands before it, as in `PASSWORD=value`
    name: str = ""  # of its setting
    sure: bool = True  # enough by itself to make a file secret
    named: bool = True  # not only random, but marked as a secret by its name or its place
    guess: bool = False  # mere words, which nothing shows to be plain


def by_format(text: str) -> Iterator[Found]:
    """What is a secret wherever it stands."""
    if not (re.search(r"\b\w{12}", text) or re.search(r"://[^\s/]*@", text)):
        return
    for token in re.finditer(_TOKEN, text):
        if not text[token.start() - 1 : token.start()].isalnum() and looks_random(token[0]):
            yield Found(token[0], token.start())
    for key in re.finditer(_PRIVATE_KEY, text):
        yield from (
            Found(line[1], line.start()) for line in re.compile(_KEY_LINE).finditer(text, *key.span(1)) if line[1]
        )
    yield from (found for found in _logins(text) if looks_random(found.value))


def may_hold_secret(text: str) -> bool:
    """False for most texts in which `in_settings` would find nothing sure, and hundreds of times faster."""
    return _suspect()(text.encode(errors="replace").decode())


@cache
def _suspect() -> Matcher:
    name = r"(?i:secret|token|pass|pwd|key|auth|credential|salt|pat(?-u:\b)|sig|cookie)\w*"
    setting = name + r"""["']?\s*[=:>]\s*["']?[^\s"']{12}"""
    return matcher(
        rf"(?-u:\b)(?:{PREFIX})\S{{16}}|PRIVATE KEY|://[^\s/]+@|(?i:authorization)|{setting}".replace(
            "\\w", "[[:word:]]"
        )
    )


def in_git_config(text: str) -> Iterator[Found]:
    """A login in a remote's address, or in a header as a CI checkout writes it."""
    yield from by_format(text)
    yield from _logins(text)
    for header in re.finditer(r"(?im)^[ \t]*extraheader\s*=\s*\"?[\w-]+: *(?:\w+ +)?([^\s\"]+)", text):
        yield Found(header[1], header.start(1), header[0].strip())
        with suppress(ValueError):
            yield Found(b64decode(header[1], validate=True).decode().partition(":")[2], header.start(1))


def in_settings(text: str, *, strict: bool = False) -> Iterator[Found]:
    """Every secret in a file of settings, in whichever of the usual formats. One may be found more than once.

    With `strict`, a setting is secret unless its name says that it is plain.
    """
    yield from by_format(text)
    yield from _logins(text)
    yield from _in_comments(text)
    text = _without_comments(text)
    for name, value, start, before in _settings(text):
        yield from _in_setting(name, value, start, before, strict=strict)
    for block in re.finditer(_BLOCK, text):
        if strict or _names_a_secret(_words(block[1])):
            for item in re.compile(_ITEM).finditer(text, *block.span(2)):
                yield Found(item[1], item.start(1), name=block[1], sure=False)
    yield from _nameless(text)


def _without_comments(text: str) -> str:
    """Every offset stays, and so does a setting that is commented out."""
    return re.sub(r"(?m)^[ \t]*#[^=\n]*$", lambda comment: " " * len(comment[0]), text)


def _settings(text: str) -> Iterator[tuple[str, str, int, str]]:
    """Each name, with a line of its value, where that starts, and what stands before it."""
    for setting in chain(re.finditer(_SETTING, text), re.finditer(_ODD_VARIABLE, text)):
        group = setting.lastindex or 0
        value = setting[group]
        if group == 4:  # it has no quotes
            value = re.split(r"\s#", value)[0].rstrip().rstrip(",;")
        for line in re.finditer(r"\S(.*\S)?", value):
            start = setting.start(group) + line.start()
            yield setting[1] or setting[5], line[0], start, text[max(setting.start(), start - 100) : start]


def _nameless(text: str) -> Iterator[Found]:
    for login in re.finditer(_PASSWORD_FILE, text):
        group = login.lastindex or 0
        if group == 2 or re.search(
            r"(?m)^[ \t]*(machine|default)\b", text[max(0, login.start() - 500) : login.start()]
        ):
            yield Found(login[group], login.start(group), login[0], sure=False)
    if alone := re.fullmatch(r"\s*([^\s=:#<]{7,}+=*)\s*", text):  # a file that is one password and nothing else
        yield Found(alone[1], alone.start(1), sure=False)
    for line in re.finditer(r"(?m)^[ \t]*+([A-Za-z0-9+/]{40,}+=*)\r?$", text):  # the body of a key
        yield Found(line[1], line.start(1), sure=False, named=False)


def _in_comments(text: str) -> Iterator[Found]:
    """Random strings in comments, where people often keep an old key."""
    for comment in re.finditer(r"(?<!\S)#.*", text):
        for word in re.compile(r"(?<![^\s#:(])[\w+][\w+/-]{15,}+=*(?![^\s),])").finditer(text, *comment.span()):
            if looks_random(word[0]):
                yield Found(word[0], word.start(), sure=False, named=False)


def guesses(text: str) -> Iterator[Found]:
    """Words under a name that says neither "secret" nor "plain". They may be a password."""
    for name, value, start, before in _settings(_without_comments(text)):
        if re.fullmatch(_WORDY, value) and not re.fullmatch(_NO_VALUE, value) and not _names_a_setting(_words(name)):
            yield Found(value, start, before + value, name, sure=False, named=False, guess=True)


def is_expression(found: Found, code: str) -> bool:
    """Whether a setting's value is a name, a call or a type, outside any string or comment."""
    before = code[code.rfind("\n", 0, found.start) + 1 : found.start]
    is_text = re.search(r"""["'`#]|//""", re.sub(_STRING, "", before))
    return bool(found.name and not is_text and re.fullmatch(_EXPRESSION, found.value))


def in_variable(name: str, value: str) -> Iterator[Found]:
    yield from by_format(value)
    yield from _logins(value)
    yield from _in_setting(name, value, 0, f"{name}=")


def holds_secret(name: str, value: str) -> bool:
    return any(in_variable(name, value))


def looks_random(value: str) -> bool:
    """Whether some stretch of it falls into pieces too short to be words."""
    if re.search(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", value):
        return len(set(value)) > 5
    for run in re.findall(r"[A-Za-z0-9]{8,}", value):
        pieces = re.findall(_WORD, run)
        in_words = sum(len(piece) for piece in pieces if len(piece) > 3 and re.match(_SPOKEN, piece))
        if len(pieces) >= 4 and in_words < len(run) * 0.7:
            return True
        if len(run) >= 20 and len(set(run)) > 8 and not _is_pronounceable(run):
            return True
    return False


def _is_pronounceable(run: str) -> bool:
    vowels = [letter in "aeiouy" for letter in run.lower()]
    return sum(one != next_one for one, next_one in pairwise(vowels)) > len(run) * 0.5


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).lower()


def _logins(text: str) -> Iterator[Found]:
    for pattern in (_IN_URL, _HEADER):
        for login in re.finditer(pattern, text):
            group = login.lastindex or 0
            if not re.fullmatch(_NO_VALUE, value := login[group]) and (group == 1 or looks_random(value)):
                yield Found(value, login.start(group), login[0], sure=looks_random(value))


@lru_cache(maxsize=4096)
def _fits(pattern: str, words: str) -> bool:
    return bool(re.search(pattern, words))


def _names_a_secret(words: str, value: str = "") -> bool:
    if not _fits(_SECRET_NAME, words) or _fits(_OPEN_NAME, words):
        return False
    return not _fits(_PLAIN_NAME, words) or words.startswith("pass") or looks_random(value)


def _names_a_setting(words: str) -> bool:
    return _fits(_OPEN_NAME, words) or _fits(_PLAIN_NAME, words)


def _is_path(value: str) -> bool:
    starts_like_one = value.startswith(("/", "./", "../", "~/"))
    return starts_like_one and (not looks_random(value) or os.path.lexists(os.path.expanduser(value)))


def _in_setting(
    name: str, value: str, start: int, before: str, *, strict: bool = False, nested: bool = False
) -> Iterator[Found]:
    if re.fullmatch(_NO_VALUE, value) or name in ("PWD", "OLDPWD") or value.startswith("-----") or _is_path(value):
        return
    words = _words(name)
    is_plain = _names_a_setting(words)
    address = re.match(r"[\w+:]+://[^/?]*", value)
    is_single = not address and not value.startswith(('{"', "{\\"))
    if is_single and _names_a_secret(words, value):
        yield Found(value, start, before + value, name, len(value) >= 12 and " " not in value and looks_random(value))
    elif is_single and not is_plain and (strict or _is_odd(value) or re.fullmatch(_CHOSEN, value)):
        yield Found(value, start, before + value, name, sure=False, named=False)
    else:
        # Settings within a setting, as in an address or a connection string.
        for inner in () if nested else re.finditer(_PARAMETER, value):
            if not inner[2].startswith("//"):
                opening = inner[0].removesuffix(inner[2])
                yield from _in_setting(inner[1], inner[2], start + inner.start(2), opening, nested=True)
        if address:  # a token in its path, as a webhook has
            for part in re.compile(r"[\w+-]{16,}", re.ASCII).finditer(value, address.end()):
                if looks_random(part[0]) or re.search(r"\d[A-Za-z]+\d[A-Za-z]+\d", part[0]):
                    yield Found(part[0], start + part.start(), name=name, sure=False)
        elif not is_plain:
            for run in re.finditer(r"(?<![\w+/.-])[\w+/-]{16,}+=*(?![\w.])", value, re.ASCII):
                if looks_random(run[0]) and not _is_path(run[0]):
                    yield Found(run[0], start + run.start(), name=name, sure=False, named=False)


def _is_odd(value: str) -> bool:
    """Random, and not the name of a host or a file."""
    return bool(re.fullmatch(r"(?!.*\.[a-z]{2,6}$)[^\s/:,;=]{10,}=*", value)) and looks_random(value)
