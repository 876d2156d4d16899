"""Which files and variables look as if they hold secrets, going by their names."""

import os
import re
import sys
from pathlib import Path

from treadle_tools.disk.safe_path import read_start

# What a sandboxed command finds in a secret file, and so what its `git add` records.
STAND_IN = "# Treadle's sandbox hides this file. The user can show it with --allow-read.\n"
# The variables that hold a model provider's key. Commands don't get them, and their values are always redacted.
MODEL_KEYS = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_FOUNDRY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"),
    *("CLOUDSDK_AUTH_ACCESS_TOKEN", "OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_CUSTOM_HEADERS"),
    *("OPENROUTER_API_KEY", "GEMINI_API_KEY", "DEEPSEEK_API_KEY"),
)

_NAMES = frozenset(
    {".envrc", ".netrc", "_netrc", ".pgpass", ".my.cnf", ".pypirc", ".git-credentials", ".htpasswd", ".s3cfg"}
    | {".vault-token", ".dev.vars", ".secrets", ".credentials.json", "credentials", "credentials.json"}
    | {"credentials.toml", "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml", "kubeconfig"}
)
_KEYS = (".key", ".pem", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore")
_ENDINGS = (".env", ".tfvars", ".tfstate", ".tfstate.backup", *_KEYS)
_STARTS = (".env.", ".env-", ".env_", ".env~", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519")
_CLOUD_KEYS = ("client_secret", "service-account", "service_account", "serviceaccount")  # when they end in .json
_PATHS = ("/.docker/config.json", "/.kube/config", "/gh/hosts.yml")
# These are more often harmless than not, so their content decides.
_TELLTALES = {".pem": b"PRIVATE KEY", ".npmrc": b"_auth", ".yarnrc.yml": b"npmAuth"}
_SUSPECT_ENDINGS = (*_ENDINGS, *_TELLTALES)

_TEMPLATE = re.compile(r"(^|[._-])(example|sample|template|tmpl|tpl|dist|defaults?|schema)($|[._-])")
_SETTINGS = frozenset(
    {"", ".json", ".jsonc", ".toml", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".cnf", ".config", ".properties", ".xml"}
    | {".txt", ".plist", ".local", ".bak", ".old", ".orig", ".secret", ".token", ".vars", ".sh", ".xcconfig", ".rc"}
)
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".php", ".rb", ".exs", ".r", ".h")
_SHOWN_DOT_FILES = (".git", ".gitignore", ".gitattributes", ".treadle", ".venv", ".env", ".editorconfig")
_TEST_FOLDERS = frozenset({"test", "tests", "testdata", "fixtures", "__fixtures__"})
_UNJUDGED_FOLDERS = _TEST_FOLDERS | {".git", ".treadle", "node_modules", "site-packages", "vendor"}
MAX_READ_BYTES = 1 << 16  # of one file


def looks_secret(root: Path, relative: str) -> bool:
    """Whether this is, or once made would be, a secret file, leaving aside what git tracks."""
    if not has_secret_name(relative):
        return False
    *folders, name = relative.lower().split("/")
    if _TEMPLATE.search(name) or name.endswith((".pub", ".md", *_CODE)):
        return False
    if os.path.isdir(root / relative):  # a virtual environment can be called .env
        return False
    if name.endswith(_KEYS) and not _TEST_FOLDERS.isdisjoint(folders):
        return False  # a test suite needs its throwaway keys, with or without a repository
    for ending, telltale in _TELLTALES.items():
        if name.endswith(ending) and telltale not in (read_start(root, relative, MAX_READ_BYTES) or b""):
            return False
    return True


def private_dot_files(home: Path) -> list[Path]:
    """What stays hidden when the workspace is the home folder: any program may keep a token in its settings."""
    settings = [*home.glob(".*"), *(home.glob("Library") if sys.platform == "darwin" else ())]
    return [path for path in settings if path.name not in _SHOWN_DOT_FILES and not path.is_symlink()]


def may_hold_settings(relative: str) -> bool:
    """Whether a file is of a kind that people keep secrets in, so that its content is worth a look."""
    *folders, name = relative.lower().split("/")
    stem, ending = os.path.splitext(name.rstrip("~"))
    if not (ending in _SETTINGS or (ending in _CODE and re.search(r"settings|config|secret|cred|local|key", stem))):
        return False
    return _UNJUDGED_FOLDERS.isdisjoint(folders) and not _TEMPLATE.search(name)


def is_judged(relative: str) -> bool:
    return has_secret_name(relative) or may_hold_settings(relative)


def hints_at_secret(relative: str) -> bool:
    return bool(
        re.search(r"(?i)(?<![a-z])(secrets?|tokens?|passw(or)?ds?|cred(ential)?s|auth|api_?keys?)(?![a-z])", relative)
    )


def holds_only_secrets(name: str) -> bool:
    return bool(re.match(r"(?i)\.?(secrets|credentials)\b", name))


def is_code(name: str) -> bool:
    return name.lower().endswith(_CODE)


def is_opaque(path: str) -> bool:
    """Whether this is a key, or has secrets that can't be told from the rest of it."""
    name = path.lower().rpartition("/")[2]
    return (
        name.endswith((*_KEYS, ".tfstate", ".tfstate.backup", ".htpasswd"))
        or name.startswith("id_")
        or "/.ssh/" in path
    )


def templates_of(path: Path) -> list[Path]:
    """The examples that such a file is usually copied from."""
    names = {path.name, ".env"} if path.name.startswith(".env") else {path.name}
    return [
        path.with_name(f"{name}.{ending}") for name in names for ending in ("example", "sample", "template", "dist")
    ]


def has_secret_name(relative: str) -> bool:
    path = f"/{relative.lower()}"
    name = path.rpartition("/")[2]
    return (
        name in _NAMES
        or name.endswith(_SUSPECT_ENDINGS)
        or name.startswith(_STARTS)
        or (name.startswith(_CLOUD_KEYS) and name.endswith(".json"))
        or path.endswith(_PATHS)
        or "/.ssh/" in path
    )
