"""The command's entry point: makes start-up and exit as short as they can be. The library never comes this way."""

import gc
import os
import sys
from typing import NoReturn

# Packages whose imports may wait for first use (PEP 810). They are known not to rely on an import's side effects.
_LAZY = {
    *("anthropic", "anyio", "httpcore2", "httpx2", "opentelemetry", "pydantic", "pydantic_core", "typing_extensions"),
    *("genai_prices", "openai", "platformdirs", "prompt_toolkit", "rich", "treadle", "treadle_tools", "wcwidth"),
    *sys.stdlib_module_names,
}


def main() -> NoReturn:
    gc.set_threshold(500_000)  # imports make many objects and no garbage
    if "PYDANTIC_DISABLE_PLUGINS" not in os.environ:  # looking for them reads every package's metadata
        os.environ.update(PYDANTIC_DISABLE_PLUGINS="__all__", _TREADLE_ADDED="PYDANTIC_DISABLE_PLUGINS")
    if sys.version_info >= (3, 15):
        sys.set_lazy_imports_filter(lambda importer, *_: (importer or "").partition(".")[0] in _LAZY)
        sys.set_lazy_imports("all")
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed by the caller, and a file of ours must not take its number
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    from treadle.cli import lazy_sdk, main

    lazy_sdk.install()
    try:
        code = main.main(sys.argv[1:])
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        code = 141
    try:
        sys.stdout.flush()
    except OSError:
        code = code or 1
    os._exit(code)  # everything is closed by now, and tearing down the interpreter would only take time
