"""Each toolchain, as data: what it keeps in the home folder, and the variables that move those places."""

from collections.abc import Mapping
from dataclasses import dataclass, field

EVERY_LEVEL = 99


@dataclass(frozen=True)
class Toolchain:
    """Paths start from the home folder. Several are written as one string, with spaces between."""

    installs: str = ""  # commands read these
    # What it has downloaded, which commands read, and write privately. The number is how many levels down an entry is
    # complete and never changes again, or 0 if it is no use to link to the entries.
    caches: Mapping[str, int] = field(default_factory=dict)
    unpacked: str = ""  # a glob of the entries in those that are complete too, but that it won't take as links
    settings: str = ""  # commands get a copy of these, less the credentials
    credentials: str = ""  # never shown
    moved_by: Mapping[str, str] = field(default_factory=dict)  # a variable, and the path that it replaces
    used_if: str = ""  # the files by which to know a project that uses it
    # How to name its first cache as one that is only read: a variable, its new value, and what prints its usual one.
    second_cache: tuple[str, str, str] | None = None


TOOLCHAINS = {
    "any": Toolchain(
        installs=".local/bin .local/lib .nix-profile .editorconfig",
        moved_by={"XDG_CACHE_HOME": ".cache", "XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share"},
    ),
    "asdf": Toolchain(installs=".asdf .tool-versions .asdfrc", moved_by={"ASDF_DATA_DIR": ".asdf"}),
    "mise": Toolchain(
        installs=".local/share/mise .local/state/mise/trusted-configs",
        settings=".config/mise/config.toml",
        moved_by={"MISE_DATA_DIR": ".local/share/mise"},
    ),
    "pyenv": Toolchain(installs=".pyenv .python-version", moved_by={"PYENV_ROOT": ".pyenv"}),
    "pip": Toolchain(
        installs=".local/share/virtualenvs .local/pipx/venvs .local/pipx/shared .local/share/pipx",
        caches={".cache/pip": EVERY_LEVEL, "Library/Caches/pip": EVERY_LEVEL},
        settings=".config/pip/pip.conf .pip/pip.conf",
        credentials=".pypirc",
        moved_by={"PIP_CACHE_DIR": ".cache/pip", "PIPX_HOME": ".local/share/pipx"},
        used_if="requirements.txt setup.py",
    ),
    "uv": Toolchain(
        installs=".local/share/uv/python .local/share/uv/tools",
        caches={".cache/uv": EVERY_LEVEL},
        unpacked="archive-v*/*",
        settings=".config/uv/uv.toml",
        credentials=".local/share/uv/credentials",
        moved_by={
            "UV_CACHE_DIR": ".cache/uv",
            "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
            "UV_TOOL_DIR": ".local/share/uv/tools",
        },
        used_if="uv.lock",
    ),
    "poetry": Toolchain(
        installs=".local/share/pypoetry",
        caches={".cache/pypoetry": 2, "Library/Caches/pypoetry": 2},
        settings=".config/pypoetry/config.toml",
        credentials=".config/pypoetry/auth.toml",
        moved_by={"POETRY_CACHE_DIR": ".cache/pypoetry", "POETRY_HOME": ".local/share/pypoetry"},
        used_if="poetry.lock",
    ),
    "pdm": Toolchain(
        installs=".local/share/pdm", caches={".cache/pdm": 2}, settings=".config/pdm/config.toml", used_if="pdm.lock"
    ),
    "hatch": Toolchain(caches={".local/share/hatch": 4}, used_if="pyproject.toml"),
    "conda": Toolchain(
        installs=".conda/envs .conda/environments.txt miniconda3 anaconda3 miniforge3 mambaforge micromamba"
        " .local/share/mamba .pixi/bin .pixi/envs",
        caches={".conda/pkgs": 1, ".cache/rattler": 3},
        settings=".condarc .mambarc",
        moved_by={"MAMBA_ROOT_PREFIX": "micromamba"},
        used_if="environment.yml pixi.toml",
    ),
    "pre-commit": Toolchain(
        caches={".cache/pre-commit": 1},
        moved_by={"PRE_COMMIT_HOME": ".cache/pre-commit"},
        used_if=".pre-commit-config.yaml",
    ),
    "node": Toolchain(
        installs=".nvm .volta .local/share/fnm .fnm .nodenv",
        caches={".cache/node/corepack": 3, ".cache/node-gyp": 1},
        credentials=".nvm/.npmrc",
        moved_by={
            "NVM_DIR": ".nvm",
            "VOLTA_HOME": ".volta",
            "FNM_DIR": ".local/share/fnm",
            "COREPACK_HOME": ".cache/node/corepack",
        },
        used_if="package.json",
    ),
    "npm": Toolchain(
        caches={".npm/_cacache": EVERY_LEVEL, ".npm/_npx": 2},
        settings=".npmrc",
        moved_by={"npm_config_cache": ".npm", "NPM_CONFIG_CACHE": ".npm"},
        used_if="package-lock.json",
    ),
    "pnpm": Toolchain(
        installs=".local/share/pnpm/global .local/share/pnpm/.tools Library/pnpm/global",
        caches={".local/share/pnpm/store": 0, "Library/pnpm/store": 0, ".cache/pnpm": EVERY_LEVEL},
        settings=".config/pnpm/rc .config/pnpm/config.yaml",
        credentials=".config/pnpm/auth.ini",
        moved_by={"PNPM_HOME": ".local/share/pnpm"},
        used_if="pnpm-lock.yaml",
    ),
    "yarn": Toolchain(
        caches={".cache/yarn": 2, "Library/Caches/Yarn": 2, ".yarn/berry": 2},
        settings=".yarnrc .yarnrc.yml",
        moved_by={"YARN_CACHE_FOLDER": ".cache/yarn"},
        used_if="yarn.lock",
    ),
    "bun": Toolchain(
        installs=".bun/bin .bun/install/global",
        caches={".bun/install/cache": 2},
        settings=".bunfig.toml",
        moved_by={"BUN_INSTALL": ".bun"},
        used_if="bun.lock bun.lockb",
    ),
    "deno": Toolchain(
        installs=".deno/bin", caches={".cache/deno": 4}, moved_by={"DENO_DIR": ".cache/deno"}, used_if="deno.json"
    ),
    "browsers": Toolchain(
        installs=".cache/ms-playwright .cache/puppeteer .cache/Cypress .cache/selenium"
        " Library/Caches/ms-playwright Library/Caches/Cypress",
        moved_by={
            "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
            "PUPPETEER_CACHE_DIR": ".cache/puppeteer",
            "CYPRESS_CACHE_FOLDER": ".cache/Cypress",
        },
    ),
    "cargo": Toolchain(
        installs=".rustup .cargo/bin",
        caches={".cargo/registry/index": EVERY_LEVEL, ".cargo/registry/cache": 2, ".cargo/registry/src": 2}
        | {".cargo/git": 3},
        settings=".cargo/config.toml .cargo/config",
        credentials=".cargo/credentials .cargo/credentials.toml",
        moved_by={"RUSTUP_HOME": ".rustup", "CARGO_HOME": ".cargo"},
        used_if="Cargo.toml",
    ),
    "go": Toolchain(
        installs="go/bin sdk",
        caches={"go/pkg/mod": 0, ".cache/go-build": 0, "Library/Caches/go-build": 0},
        settings=".config/go/env",
        moved_by={"GOPATH": "go", "GOMODCACHE": "go/pkg/mod", "GOCACHE": ".cache/go-build"},
        used_if="go.mod go.work",
        second_cache=("GOPROXY", "file://{path}/cache/download,{value}", "go env GOPROXY"),
    ),
    "java": Toolchain(installs=".sdkman .jdks .jenv", moved_by={"SDKMAN_DIR": ".sdkman"}),
    "maven": Toolchain(
        caches={".m2/repository": EVERY_LEVEL, ".m2/wrapper": 3},
        settings=".m2/settings.xml .m2/toolchains.xml",
        credentials=".m2/settings-security.xml",
        used_if="pom.xml",
    ),
    "gradle": Toolchain(
        installs=".gradle/jdks",
        caches={".gradle/caches": 0, ".gradle/wrapper": 4},
        settings=".gradle/gradle.properties",
        moved_by={"GRADLE_USER_HOME": ".gradle"},
        used_if="build.gradle build.gradle.kts settings.gradle settings.gradle.kts",
        second_cache=("GRADLE_RO_DEP_CACHE", "{path}", ""),
    ),
    "sbt": Toolchain(caches={".cache/coursier": EVERY_LEVEL, ".ivy2/cache": 2, ".sbt/boot": 1}, used_if="build.sbt"),
    "android": Toolchain(installs="Android/Sdk Library/Android/sdk", moved_by={"ANDROID_HOME": "Android/Sdk"}),
    "ruby": Toolchain(
        installs=".rbenv .rvm .rubies .gem/ruby .local/share/gem/ruby",
        settings=".gemrc",
        credentials=".gem/credentials .local/share/gem/credentials .bundle/config",
        moved_by={"RBENV_ROOT": ".rbenv", "GEM_HOME": ".gem/ruby"},
    ),
    "dotnet": Toolchain(
        installs=".dotnet/tools .dotnet/sdk .dotnet/shared .dotnet/host .dotnet/packs",
        caches={".nuget/packages": 2},
        credentials=".nuget/NuGet",
        moved_by={"NUGET_PACKAGES": ".nuget/packages"},
        used_if="*.csproj *.sln",
    ),
    "php": Toolchain(
        caches={".cache/composer": 4},
        credentials=".config/composer/auth.json .composer/auth.json",
        used_if="composer.json",
    ),
    "ccache": Toolchain(caches={".cache/ccache": 0}),
    "models": Toolchain(
        caches={".cache/huggingface/hub": 1, ".cache/torch": 3},
        credentials=".cache/huggingface/token .cache/huggingface/stored_tokens",
        moved_by={"HF_HOME": ".cache/huggingface"},
        used_if="pyproject.toml requirements.txt",
    ),
    "logins": Toolchain(
        moved_by={
            "CODEX_HOME": ".codex",
            "CLAUDE_CONFIG_DIR": ".claude",
            "GNUPGHOME": ".gnupg",
            "DOCKER_CONFIG": ".docker",
        }
    ),
    "others": Toolchain(installs=".elan .ghcup .juliaup .opam .pub-cache/hosted .mix/archives"),
}

# Credentials that belong to no toolchain.
CREDENTIALS = """
    .anthropic .aws .azure .bash_history .claude .claude.json .codex .config/anthropic .config/chromium .config/gcloud
    .config/gh .config/git/credentials .config/google-chrome .config/hub .config/op .config/rclone .docker
    .git-credentials .gnupg .kube .local/share/keyrings .mozilla .netrc .password-store .pgpass .ssh .terraform.d
    .vault-token .zsh_history Library/Keychains
"""
