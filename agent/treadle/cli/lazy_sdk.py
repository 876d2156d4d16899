"""Loads only those parts of an SDK that are used, on any version of Python.

An SDK's `__init__.py` files import thousands of modules of types, which takes most of a start, and Treadle sends and
reads plain dicts. Here such a file is read as an index instead: a name is imported from where the file says, when it is
first asked for. For a name that the file doesn't import, the file is run as usual.
"""

import os
import re
import sys
import threading
from collections.abc import Sequence
from functools import cached_property, partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_INDEXES = r"(anthropic|openai)(\.types(\..+)?)?"
_IMPORT = r"(?m)^from (\.[\w.]+) import (\([^)]*\)|.*)"


def install() -> None:
    if not {"ANTHROPIC_LOG", "OPENAI_LOG"} & os.environ.keys():  # set-up of logging is the one effect that matters
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (name.startswith(("anthropic", "openai")) and re.fullmatch(_INDEXES, name)):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.submodule_search_locations and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _IndexLoader(name, spec.loader.path)
        return spec


class _IndexLoader(SourceFileLoader):
    """Gives a package a `__getattr__`, in place of running its `__init__.py`."""

    def __init__(self, name: str, path: str) -> None:
        super().__init__(name, path)
        self._has_run = False
        self._running = threading.RLock()  # another thread must wait for the names that the file is defining

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(self._look_up, module)

    @cached_property
    def _imports(self) -> list[tuple[str, str]]:
        """Each statement's module, and its names as they are written. One that follows a definition may need that."""
        opening = self.get_data(self.path).decode().partition("\nclass ")[0].partition("\ndef ")[0]
        return re.findall(_IMPORT, opening)

    def _look_up(self, module: ModuleType, name: str) -> object:
        for home, names in reversed(self._imports):
            if name in names and {name, f"{name} as {name}"} & {one.strip("()\r\n ") for one in names.split(",")}:
                return vars(module).setdefault(name, getattr(import_module(home, self.name), name))
        if PathFinder.find_spec(name, module.__path__):
            return import_module(f".{name}", self.name)
        for home, names in reversed(self._imports):
            if names == "*" and name[0] != "_" and name in _public_names(source := import_module(home, self.name)):
                return vars(module).setdefault(name, getattr(source, name))
        if name == "__all__" or not name.startswith("__"):  # `inspect` probes every module for such names
            self._run(module)
        if name not in vars(module):
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
        return vars(module)[name]

    def _run(self, module: ModuleType) -> None:
        with self._running:
            if not self._has_run:
                self._has_run = True
                super().exec_module(module)


def _public_names(module: ModuleType) -> Sequence[str]:
    return getattr(module, "__all__", None) or [name for name in vars(module) if not name.startswith("_")]
