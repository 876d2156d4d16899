"""Writes git histories to mine."""

import subprocess

ENV = {
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    **{f"GIT_{role}_NAME": "Dev" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "dev@example.com" for role in ("AUTHOR", "COMMITTER")},
}


def git(folder, *arguments):
    command = ["git", "-c", "gc.auto=0", *arguments]
    done = subprocess.run(command, cwd=folder, env=ENV, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit(folder, message, files):
    """None deletes a file. Returns the commit's id."""
    if not (folder / ".git").exists():
        folder.mkdir(parents=True, exist_ok=True)
        git(folder, "init", "-qb", "main")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink() if text is None else (folder / name).write_text(text)
    git(folder, "add", "--", *files)
    git(folder, "commit", "-q", "--allow-empty-message", "-m", message)
    return git(folder, "rev-parse", "HEAD")
