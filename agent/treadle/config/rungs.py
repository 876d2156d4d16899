"""A rung: a model, an effort or both, as `--escalate` and `eval --compare` name them."""

from __future__ import annotations

from dataclasses import replace
from typing import cast, get_args

from treadle.config.providers import with_model
from treadle.config.settings import Effort, Settings
from treadle.errors import UsageError, suggestion
from treadle_tools.frozen import frozen


@frozen
class Rung:
    """A choice of model and effort. Whichever is None stays as the settings have it."""

    model: str | None = None
    effort: Effort | None = None

    @classmethod
    def parse(cls, text: str) -> Rung:
        """`EFFORT`, `MODEL` or `MODEL:EFFORT`. A model's name may hold colons of its own, as in `qwen3:8b`."""
        model, _, last = text.strip().rpartition(":")
        efforts = list(get_args(Effort))
        if last in efforts:
            return cls(model or None, cast(Effort, last))
        if (meant := suggestion(last, efforts) if last.isalpha() else "") or not last:
            raise UsageError(f"a rung is EFFORT, MODEL or MODEL:EFFORT, not {text!r}{meant}")
        return cls(text.strip())

    def apply(self, settings: Settings) -> Settings:
        return replace(with_model(settings, self.model or settings.model), effort=self.effort or settings.effort)

    def __str__(self) -> str:
        return ":".join(filter(None, (self.model, self.effort)))
