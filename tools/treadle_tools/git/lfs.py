"""The hooks and settings with which Git LFS installs itself. They run nothing but `git-lfs`."""

HOOKS = ("pre-push", "post-checkout", "post-commit", "post-merge")
SETTINGS = {
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge --skip -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.process", "git-lfs filter-process --skip"),
    ("filter.lfs.required", "true"),
}


def hook(name: str) -> bytes:
    """Word for word as version 3.3 writes it, since Git LFS refuses to upgrade a hook that it doesn't recognise."""
    missing = (
        r"\nThis repository is configured for Git LFS but 'git-lfs' was not found on your path. "
        rf"If you no longer wish to use Git LFS, remove this hook by deleting '.git/hooks/{name}'.\n"
    )
    check = f'command -v git-lfs >/dev/null 2>&1 || {{ echo >&2 "{missing}"; exit 2; }}'
    return f'#!/bin/sh\n{check}\ngit lfs {name} "$@"\n'.encode()
