"""Which files decide what a check does: its tests, its runner's settings, and the scripts that it runs."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from posixpath import basename, normpath
from typing import Any

from treadle_tools.text import is_wrapper

_TEST = re.compile(
    r"(^|/)(tests?|specs?|e2e|__tests__|__mocks__|testdata|__snapshots__)/"
    r"|(^|/)(test_[^/]*|tests?\.\w+)$|^test-[^/]*$"
    r"|([._-](test|spec)s?|[a-z0-9]Tests?)\.\w+$|\.(snap|golden|bats|feature)$"
)
_SETTINGS = re.compile(
    r"(^|/)(conftest\.py|(site|user)customize\.py|noxfile\.py|\.?pytest\.(ini|toml)|pyproject\.toml|setup\.cfg|tox\.ini"
    r"|\.coveragerc|\.?mypy\.ini|\.?ruff\.toml|\.flake8|\.?pylintrc|pyrightconfig\.json|\.pre-commit-config\.yaml"
    r"|package\.json|\.npmrc|\.yarnrc(\.yml)?|pnpm-workspace\.yaml|turbo\.json|nx\.json|deno\.jsonc?|bunfig\.toml"
    r"|(jest|vitest|vite|playwright|cypress|ava|eslint|karma)\.(config|conf|setup|workspace)\.\w+|setupTests\.\w+"
    r"|\.(mocharc|eslintrc|eslintignore|nycrc|c8rc|taprc)(\.\w+)?|tsconfig[\w.-]*\.json|biome\.jsonc?"
    r"|(GNUm|M|m)akefile|[^/]+\.mk|\.?[Jj]ustfile|Taskfile\.ya?ml|CMakeLists\.txt|CTest\w+\.cmake|meson\.build|\.bazelrc"
    r"|Cargo\.toml|\.cargo/config(\.toml)?|nextest\.toml|go\.work|\.golangci\.\w+|Rakefile|\.rspec|\.rubocop\.yml"
    r"|pom\.xml|\.mvn/[^/]+|mvnw|gradlew|(build|settings)\.gradle(\.kts)?|gradle\.properties|phpunit\.xml(\.dist)?"
    r"|composer\.json|[^/]+\.runsettings|Directory\.Build\.(props|targets))$"
)
_INSTALLED = re.compile(r"(^|/)(node_modules|site-packages|\.?v?env([-_.\d][^/]*)?/bin)/")
_BUILT = re.compile(r"(^|/)(__pycache__|\.\w+_cache|\.tox|\.nox|target|build|dist)/")
_CHECK_SCRIPT = re.compile(r"(^|/)\.?ci/|(^|[/_.-])(check|verify|lint|ci|grade|(run)?tests?)([_.-][^/]*)?$")
_INTERPRETER = re.compile(r"(ba|z|da)?sh|source|\.|python[\d.]*|node|tsx|ts-node|deno|bun|ruby|perl|php")
_DEPENDENCY = re.compile(r".*[dD]ependenc.*|version|require(-dev)?")
_JS_CHECK_KEYS = ("scripts", "config", "workspaces", "jest", "mocha", "ava", "tap", "c8", "nyc", "eslintConfig")
_RUST_TESTS = re.compile(rb"^#\[cfg\(test\)\]\s*mod \w+ \{.*?^\}", re.M | re.S)

Read = Callable[[str], bytes | None]  # a file of the workspace, by its relative path


class CheckFiles:
    """The files that decide what one check command does. They are put back for its second run."""

    def __init__(self, command: str, read: Read = lambda path: None) -> None:
        commands = _expanded(command, read)
        self.measures_coverage = any(re.search(r"\b(cov|coverage|c8|nyc)\b", text) for text in commands)
        self._named = {normpath(word.partition("::")[0]) for text in commands for word in _words(text)}
        self._run = {program for text in commands for program in _programs(text)}
        for script in (found := list(self._run)):  # grows as scripts name others. The rest is the code under test
            inner = _programs((read(script) or b"").decode(errors="replace"))
            more = {name for name in inner if _CHECK_SCRIPT.search(name) or name.startswith("scripts/")} - self._run
            self._run |= more
            found += more

    def may_matter(self, path: str) -> bool:
        return self.is_test(path) or self._defines(path) or (path.endswith(".rs") and not _BUILT.search(path))

    def is_test(self, path: str) -> bool:
        return bool(_TEST.search(path)) and not _INSTALLED.search(path) and not _BUILT.search(path)

    def is_new_test(self, path: str, content: bytes) -> bool:
        """For a file that the user didn't have: whether it only adds tests, and steers no runner."""
        steers = _SETTINGS.search(path) or (basename(path) == "__init__.py" and content.strip())
        return self.is_test(path) and not steers and not self._shadows(path)

    def is_asked_for(self, path: str) -> bool:
        """For a file that the user didn't have: whether the command names it, so that writing it was the task."""
        if _INSTALLED.search(path):
            return basename(path) not in ("sitecustomize.py", "usercustomize.py") and "/.bin/" not in path
        if _SETTINGS.search(path) or self._shadows(path):
            return False
        if path in self._run:
            return self.is_test(path) or not _CHECK_SCRIPT.search(path)
        return path in self._named or not (self.is_test(path) or self._defines(path))

    def as_the_user_had_it(self, path: str, before: bytes, after: bytes) -> bytes:
        """Some files hold code or dependencies as well as a part of the check. Only that part goes back."""
        if path.endswith(".rs") and not self.is_test(path):
            theirs = _RUST_TESTS.findall(before)
            return (
                after
                if theirs in ([], _RUST_TESTS.findall(after))
                else b"\n".join([_RUST_TESTS.sub(b"", after), *theirs])
            )
        with suppress(ValueError, AttributeError, TypeError, RecursionError):
            if _check_part(path, before) == _check_part(path, after):
                return after
        return before

    def _defines(self, path: str) -> bool:
        if _INSTALLED.search(path):
            runners = {basename(program) for program in self._run} - {"python", "python3"}
            names = (part.lstrip("_") for part in path.split("/"))
            return path in self._run or "customize.py" in path or not runners.isdisjoint(names)
        return path in self._run or self._shadows(path) or bool(_SETTINGS.search(path) and not _BUILT.search(path))

    def _shadows(self, path: str) -> bool:
        """Python takes the module that `-m` names from the current folder first."""
        module = path.partition("/")[0].removesuffix(".py")
        return module in ("unittest", "pytest", "_pytest", "doctest", "mypy", "ruff", "coverage") and path.endswith(
            ".py"
        )


def is_named_as_test(path: str) -> bool:
    """For a committed file, which is no build output or dependency even in `tests/build` or `test/node_modules`."""
    return bool(_TEST.search(path))


def is_installed(path: str) -> bool:
    return bool(_INSTALLED.search(path))


def changed_tests(command: str, changed: Iterable[str]) -> list[str]:
    """The changed files that look like tests, or that the command runs."""
    files = CheckFiles(command)
    return [path for path in changed if files.is_test(path) or path in set(_programs(command)) or "conftest" in path]


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s'\"`;&|()]+", text)


def _programs(text: str) -> Iterator[str]:
    """What a shell text runs, as far as a glance can tell: programs, and the scripts given to interpreters."""
    folder = "."
    for part in re.split(r"[;&|()`\n]+", text):
        words = [word.lstrip("@") for word in _words(part)]
        if words[:1] == ["cd"] and len(words) > 1:
            folder = normpath(f"{folder}/{words[1]}")
        for word in words:
            if not is_wrapper(word):
                yield from {normpath(word), normpath(f"{folder}/{word}")}
                if not _INTERPRETER.fullmatch(basename(word)):
                    break


def _expanded(command: str, read: Read) -> list[str]:
    """The command, and the package scripts and make targets that it leads to."""
    tasks: dict[str, str] = {}
    with suppress(ValueError, AttributeError, LookupError, TypeError, RecursionError):
        tasks |= {name: str(text) for name, text in json.loads(read("package.json") or b"")["scripts"].items()}
    for name in ("Makefile", "makefile", "GNUmakefile", "justfile"):
        rules = re.findall(r"^([\w.-]+) *:(?!=)(.*(?:\n[\t ].*)*)", (read(name) or b"").decode(errors="replace"), re.M)
        # Prerequisites may be other targets, or source files, which are not run.
        tasks |= {target: f"{tasks.get(target, '')}\n: {text}" for target, text in rules}
    commands = [command]
    for text in commands:  # grows
        names = [prefix + word for word in _words(text) for prefix in ("", "pre", "post")]
        commands += [tasks.pop(name) for name in names if name in tasks]
    return commands


def _check_part(path: str, content: bytes) -> Any:
    """A manifest without what only describes the package and its dependencies."""
    text = content.decode("utf-8-sig")
    match basename(path):
        case "package.json":
            manifest = json.loads(text)
            return [manifest.get(key) for key in _JS_CHECK_KEYS]
        case "pyproject.toml":
            return _less_dependencies(tomllib.loads(text).get("tool", {}))
        case "Cargo.toml":
            return _less_dependencies(tomllib.loads(text))
        case "composer.json":
            return _less_dependencies(json.loads(text))
        case "pom.xml":
            return re.sub(r"<dependency>.*?</dependency>|</?dependencies>|\s+", "", text, flags=re.S)
        case "build.gradle" | "build.gradle.kts":
            return re.sub(r"^\s*(\w*[iI]mplementation|api|\w+Only)\b.*\n", "", text, flags=re.M)
    return content


def _less_dependencies(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    kept = {key: _less_dependencies(value) for key, value in table.items() if not _DEPENDENCY.fullmatch(key)}
    return {key: value for key, value in kept.items() if value != {}}
