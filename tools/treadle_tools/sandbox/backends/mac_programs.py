"""Keeps a Mac's own programs working under Seatbelt, where the user's temporary folder is closed."""

from pathlib import Path

# Unless it is given a template, Apple's mktemp ignores $TMPDIR, and /tmp is closed.
# Its failure would leave $T empty in `rm -rf $T/`.
_MKTEMP = """#!/bin/sh
flags= prefix= folder=
while getopts :dqup:t:-: option; do
    case $option$OPTARG in
        t*) prefix=${OPTARG:-tmp} ;;
        p/tmp | p/tmp/ | p/private/tmp | -tmpdir=/tmp | -tmpdir) folder=${TMPDIR%/}/ ;;
        d* | -directory) flags="$flags -d" ;;
        q* | -quiet) flags="$flags -q" ;;
        u* | -dry-run) flags="$flags -u" ;;
        *) exec /usr/bin/mktemp "$@" ;;
    esac
done
shift $((OPTIND - 1))
for name; do
    shift
    case $name in /tmp/* | /private/tmp/*) name=${TMPDIR%/}/${name#*/tmp/} ;; esac
    set -- "$@" "$folder$name"
done
[ $# != 0 ] && [ -z "$prefix" ] || set -- "${TMPDIR%/}/${prefix:-tmp}.XXXXXXXXXX" "$@"
exec /usr/bin/mktemp $flags -- "$@"
"""


def adapt(env: dict[str, str], tmpdir: Path, folder: Path) -> dict[str, str]:
    """A command's variables. `folder` is one that commands can read but not change."""
    programs = folder / "bin"
    if not programs.exists():
        programs.mkdir()
        (programs / "mktemp").write_text(_MKTEMP)
        (programs / "mktemp").chmod(0o755)
    path = env.get("PATH", "/usr/bin:/bin").split(":")
    if "/usr/bin" in path:  # an mktemp that the user has put before Apple's stays first
        path.insert(path.index("/usr/bin"), str(programs))
    return env | {
        "PATH": ":".join(path),
        "TMPDIR": str(tmpdir),
        # The cache through which /usr/bin/git and cc find the real ones. Sharing it would let a command redirect yours.
        "xcrun_db": str(tmpdir / "xcrun_db"),
        "TMPPREFIX": str(tmpdir / "zsh"),  # for its here-documents
        "CLANG_MODULE_CACHE_PATH": str(tmpdir / "clang"),
        "CARGO_NET_GIT_FETCH_WITH_CLI": "true",  # Cargo's own git needs the keychain's service
        # Java would connect to ::ffff:127.0.0.1, which Seatbelt's `localhost` does not match.
        "JAVA_TOOL_OPTIONS": f"{env.get('JAVA_TOOL_OPTIONS', '')} -Djava.net.preferIPv4Stack=true".strip(),
    }
