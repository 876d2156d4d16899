"""Rewrites Markdown so that drawing it fetches nothing.

An editor loads images outside the sandbox, and a URL can carry data out. So an image becomes a link, and HTML becomes
text. Editors differ on where code starts and ends, and they draw a message before it is whole. Only one kind of code is
therefore left as it is: a fenced block whose fences are written here, at the margin, where all of them agree.
"""

import re

_JOINER = "\u2060"  # invisible in Markdown and in plain text alike
_IMAGE_OR_TAG = re.compile(r"!(?=\[)|<(?=[A-Za-z/!?])")
# These load nothing even if their backticks are read as text: `List<T>`, and `vec![1]` as no reference is defined.
_HARMLESS = re.compile(r"!\[[^\[\]`\\<]*\](?![(\[])|<(?!script|style)/?[A-Za-z][^=>`]*>", re.I)

_OPENING = re.compile(r"([ \t]*)(`{3,}(?=[^`\n]*\n)|~{3,})[ \t]*([\w+#.-]*).*\n")
_MAYBE_FENCE = re.compile(r"[ \t]{0,200}(?:[`~]{0,2}|(?:```|~~~).{0,500})\Z")
_DIAGRAMS = (
    "mermaid",
    "plantuml",
    "puml",
    "dot",
    "graphviz",
    "vega",
    "svg",
    "math",
)  # editors draw these, images included
_PROSE = re.compile(
    r"""
      (?P<span>(?P<ticks>`{1,20})(?!`).{1,500}?(?<!`)(?P=ticks)(?=[^`]))
    | (?P<undecided>(?:`.{0,540}|\\|\\?(?:<[^\s>]{0,2000}|[!\]~$]|~~))\Z)
    | (?P<kept>\\[\\`]|<https?://[\w./?=&%\#:+-]{1,1990}>)
    | \\?(?P<markup>!(?=\[)|<(?=[A-Za-z/!?])|`+|~(?=~~)|\$(?=\$)|\](?=:))
    | (?P<newline>\n)
    """,
    re.X,
)


def label(text: str) -> str:
    """For a title, which one editor draws as Markdown and another as it is. It looks the same in both."""
    return _IMAGE_OR_TAG.sub(rf"\g<0>{_JOINER}", text)


def inert(markdown: str) -> str:
    stream = InertMarkdown()
    return stream.feed(markdown) + stream.end()


class InertMarkdown:
    """One message, rewritten as it streams. It holds back the few characters whose meaning depends on the next."""

    def __init__(self) -> None:
        self._held = ""
        self._last = ""  # the last character that was returned
        self._line_start = True
        self._fence = ""  # of the open code block
        self._indent = 0  # of that block, which is taken off its lines

    def feed(self, chunk: str) -> str:
        text = self._held + chunk
        position = 0
        parts = []
        while position < len(text):
            part, end = self._next(text, position)
            if end == position:
                break
            parts.append(part)
            self._last = part[-1:] or self._last
            self._line_start = text[end - 1] == "\n"
            position = end
        self._held = text[position:]
        return "".join(parts)

    def end(self) -> str:
        """Return what was held back, with nothing left open: an editor may join the next message to this one."""
        rest = self.feed("\n") if self._held or (self._fence and not self._line_start) else ""
        if self._fence:
            return f"{rest}{self._fence}\n"
        if rest.endswith(("```\n", "~~~\n")):
            return rest
        return re.sub(r"[!<\]\\~$]\Z", lambda last: _entity(last[0]), rest[:-1])

    def _next(self, text: str, start: int) -> tuple[str, int]:
        """What to send for the text from `start` on, and how far that goes."""
        if self._line_start and _MAYBE_FENCE.match(text, start):
            return "", start
        if self._fence:
            return self._code(text, start)
        if self._line_start and (opening := _OPENING.match(text, start)):
            indent, self._fence, language = opening.groups()
            self._indent = len(indent)
            gap = "" if self._last == "\n" else "\n"
            return f"{gap}{self._fence}{'' if language.lower().startswith(_DIAGRAMS) else language}\n", opening.end()
        return _prose(text, start)

    def _code(self, text: str, start: int) -> tuple[str, int]:
        end = text.find("\n", start) + 1 or len(text)
        line = text[start:end]
        if not self._line_start:
            return line, end
        line = line[min(self._indent, len(line) - len(line.lstrip(" \t"))) :]
        # A line that runs on too long to wait for could still turn out to close the block, so it does.
        if re.fullmatch(rf" {{0,3}}(?:{self._fence}[`~]*\s*|{self._fence[0]}*)", line):
            fence, self._fence = self._fence, ""
            return f"{fence}\n", end
        return line, end


def _prose(text: str, start: int) -> tuple[str, int]:
    if not (found := _PROSE.search(text, start)):
        return text[start:], len(text)
    before = text[start : found.start()]
    if found["undecided"]:
        return before, found.start()
    if span := found["span"]:
        return before + _IMAGE_OR_TAG.sub(_in_span, span), found.end()
    return before + ("".join(map(_entity, found["markup"])) if found["markup"] else found[0]), found.end()


def _in_span(found: re.Match[str]) -> str:
    return found[0] if _HARMLESS.match(found.string, found.start()) else found[0] + _JOINER


def _entity(character: str) -> str:
    """Escapes a character. A backslash would not work after a bare URL, which would take it in."""
    return f"&#{ord(character)};"
