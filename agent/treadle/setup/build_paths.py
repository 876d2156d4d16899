"""The paths that people deny to save tokens or to stop edits by hand, and that no build or commit can do without."""

import re

_BUILD_PATH = re.compile(
    r"""
    (.*/)?(
        # dependencies
        node_modules | bower_components | \.pnpm-store | \.yarn(/cache)? | vendor | third_party | Pods | _?deps
        | \.?venv | site-packages | \.tox | \.nox | \.gradle | \.dart_tool | \.terraform/(providers|modules)
        # what builds and tests make
        | dist | [._]?build | out | target(/debug|/release)? | bin | obj | DerivedData | storybook-static
        | \.(next|nuxt|output|svelte-kit|angular|astro|expo|turbo|vite|parcel-cache|cache|nyc_output)
        | \.?coverage | htmlcov | __pycache__ | \.(mypy|pytest|ruff)_cache | \*\.egg-info
        | \*\.(min\.(js|css|\*) | bundle\.js | ((js|css)\.)?map | tsbuildinfo | py[co] | class | o)
        # lock files, and git's own data
        | [^/]*[.-]lock(b|\.json|\.yaml|\.hcl)? | npm-shrinkwrap\.json | go\.sum | \.git(/objects)?
    )(/\*{0,2})*
    """,
    re.VERBOSE,
)
_ONLY_READ = re.compile(r"(^|/)(vendor|third_party|bin)\b")  # often part of the source, which a build leaves as it is


def builds_need(pattern: str, *, to_read: bool) -> bool:
    """Whether a rule's pattern ends in such a path. Any other may hold a secret, and is closed to commands too."""
    return bool(_BUILD_PATH.fullmatch(pattern)) and (to_read or not _ONLY_READ.search(pattern))
