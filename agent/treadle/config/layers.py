"""Layers the settings: flags, then environment, then the project's config, then the user's."""

import os
import re
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from treadle.config.kept_grants import kept
from treadle.config.modes import MODES
from treadle.config.providers import SERVICES, split_model, with_model
from treadle.config.reading import read_bytes
from treadle.config.roots import find_workspace
from treadle.config.settings import DEFAULT_MAX_COST, MAX_RACE, Layer, Settings
from treadle.config.setups import with_setup
from treadle.config.state_dirs import StateDirs
from treadle.errors import UsageError, suggestion, wrong_version
from treadle.setup.places import TABLES, Trusts

FORMAT = 1
PROJECT_CONFIG = Path(".treadle/config.toml")

OPTIONS = {option.name: option for option in fields(Settings) if option.metadata}
GRANTS = [name for name, option in OPTIONS.items() if option.default == ()]  # these add up across the layers
LISTS = ("tools", "escalate")  # written with commas; a later layer takes the place of an earlier one
SWITCHES = [name for name, option in OPTIONS.items() if option.type is bool]

_MAY_HOLD_COMMAS = ("add_dir", "allow_read", "allow_write", "allow_unconfined", "allow_secret", "hide")


def load(workspace: Path | None, flags: Layer, trusts: Trusts | None, start: Path = Path()) -> Settings:
    """With no `workspace`, it is found from `start`. With no `trusts`, the project's files are not read."""
    root, subfolder = find_workspace(workspace, start)
    settings = Settings(root, subfolder)
    trusts = trusts and _once_a_file(trusts)
    if (path := StateDirs(root).config / "config.toml").is_file():
        settings = overlay(settings, _parse(path, read_bytes(path)), root)
    for folder in dict.fromkeys([root, settings.cwd]):
        if trusts and (path := folder / PROJECT_CONFIG).is_file():
            settings = overlay(settings, _project_layer(path, settings, trusts), folder)
    if trusts:
        settings = replace(settings, kept_grants=tuple(kept(StateDirs(root))))
    environment = _environment()
    settings = overlay(overlay(settings, environment, Path()), flags, Path())
    if "base_url" not in environment | flags and os.environ.get(SERVICES[settings.provider].url_variable):
        settings = replace(settings, base_url=None)  # the provider's own variable outranks the files
    return with_setup(settings, trusts) if trusts else settings


def validated(values: dict[str, Any], source: str) -> Layer:
    """Check settings that are keyed as the flags are named. `source` says where they came from."""
    from pydantic import TypeAdapter, ValidationError

    types: dict[str, Any] = {
        option.name: option.type for option in fields(Settings) if option.metadata or option.name == "prices"
    }
    layer = {}
    for key, value in values.items():
        name = key.replace("-", "_")
        if name not in types:
            raise UsageError(f"{source}: unknown setting {key!r}{suggestion(key, [flag_name(n) for n in types])}")
        if isinstance(value, bool) and name not in SWITCHES:  # pydantic would take it for 1 or 0
            raise UsageError(f"{source}: {key} can't be {str(value).lower()}")
        if (name in GRANTS or name in LISTS) and isinstance(value, str | int):
            value = [value] if name in _MAY_HOLD_COMMAS else split_list(str(value))
        try:
            layer[name] = TypeAdapter(types[name]).validate_python(value)
        except ValidationError as error:
            raise UsageError(f"{source}: {key}: {error.errors()[0]['msg']}, not {value!r}") from None
    return checked(layer, source)


def checked(layer: Layer, source: str = "") -> Layer:
    """Refuse values of the right type that make no sense."""
    for name, value in layer.items():
        where = f"{source}: {flag_name(name)}" if source else f"--{flag_name(name)}"
        if isinstance(value, int | float) and name not in SWITCHES and not value > 0:
            raise UsageError(f"{where} must be above zero, not {value}")
        if isinstance(value, str) and not value.strip():  # most likely a variable that isn't set
            raise UsageError(f"{where} is empty")
        if name == "race" and (value or 0) > MAX_RACE:
            raise UsageError(f"{where} takes at most {MAX_RACE}")
        if name == "publish" and not all(0 < port < 65536 for port in value):
            raise UsageError(f"{where} takes ports from 1 to 65535")
        if name == "hide":
            from treadle_tools.secrets.patterns import PathPatterns

            try:
                PathPatterns().add(value, Path("/"))
            except ValueError as error:
                raise UsageError(f"{where}: {error}") from None
        if name == "base_url" and value and not value.startswith(("http://", "https://")):
            raise UsageError(f"{where} must start with http:// or https://, not {value!r}")
        if name == "allow_host" and (wrong := [host for host in value if not re.fullmatch(r"[^\s/,]+", host)]):
            raise UsageError(f"{where} takes HOST or HOST:PORT, not {wrong[0]!r}")
    return layer


def flag_name(name: str) -> str:
    return name.replace("_", "-")


def split_list(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(",") if item.strip())


def parse_toml(path: Path, data: bytes) -> dict[str, Any]:
    """The keys of a config or task file, less its format version."""
    import tomllib

    try:
        values = tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}") from None
    if (version := values.pop("version", FORMAT)) != FORMAT:
        raise wrong_version(path, version, FORMAT)
    return values


def _parse(path: Path, data: bytes) -> Layer:
    return validated({key: value for key, value in parse_toml(path, data).items() if key not in TABLES}, str(path))


def _once_a_file(trusts: Trusts) -> Trusts:
    """The project's config is read for its options, and again for its hooks."""
    answers: dict[tuple[Path, bytes], bool] = {}

    def answer(path: Path, data: bytes, wants: str) -> bool:
        if (path, data) not in answers:
            answers[path, data] = trusts(path, data, wants)
        return answers[path, data]

    return answer


def _project_layer(path: Path, base: Settings, trusts: Trusts) -> Layer:
    data = read_bytes(path)
    layer = _parse(path, data)
    loose = [name for name, value in layer.items() if _loosens(name, value, base)]
    if not loose or trusts(path, data, ", ".join(map(flag_name, loose))):
        return layer
    return {name: value for name, value in layer.items() if name not in loose}


def _loosens(name: str, value: Any, base: Settings) -> bool:
    now = getattr(base, name)
    if name == "model":  # another provider is another party that would be sent the code
        return split_model(value)[0] not in (None, base.provider) and value != now
    if value == now or name in ("effort", "context_window", "vi"):
        return False
    if name == "hide":
        return any(pattern.lstrip().startswith("!") for pattern in value)
    if name in SWITCHES:
        return bool(value == OPTIONS[name].metadata["loosens"])
    if name == "mode":
        return MODES[value].freedom > MODES[now].freedom
    if name == "tools":
        return now is not None and not set(value) <= set(now)
    if name.startswith("max_"):
        return bool(value > (now or DEFAULT_MAX_COST))
    return True


def _environment() -> Layer:
    layer: Layer = {}
    for name in OPTIONS:
        if value := os.environ.get(variable := f"TREADLE_{name.upper()}"):
            layer |= validated({flag_name(name): value}, variable)
    return layer


def overlay(settings: Settings, layer: Layer, folder: Path) -> Settings:
    """Put a layer on top. Its relative paths start from `folder`."""

    def anchored(value: Any) -> Any:
        return (folder / os.path.expanduser(value)).resolve() if isinstance(value, Path) else value

    changes = {name: anchored(value) for name, value in layer.items()}
    for name in layer.keys() & GRANTS:
        changes[name] = (*getattr(settings, name), *map(anchored, layer[name]))
    if "model" in layer and layer.keys() & {"base_url", "context_window"}:  # they are meant for that model's provider
        settings = with_model(settings, changes.pop("model"))
    if "prices" in layer:
        changes["prices"] = settings.prices | layer["prices"]
    return replace(settings, **changes)
