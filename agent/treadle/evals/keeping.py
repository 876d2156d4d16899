"""Saves a failed trial's workspace, for `--keep-failed`."""

import itertools
import re
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path


def keep(workspace: Path, folder: Path, name: Iterable[object], skip: Collection[str] = ()) -> Path:
    """Copy it into the folder, beside whatever earlier runs kept there. `name` is the parts of its name."""

    def skipped(above: str, names: list[str]) -> list[str]:
        return [name for name in names if str(Path(above, name).relative_to(workspace)) in skip]

    place = _new_folder(folder, "-".join(re.sub("[/:]", "-", str(part)) for part in name if part))
    with suppress(shutil.Error):  # raised once the rest is copied, for a socket, a pipe or a file closed to us
        shutil.copytree(
            workspace, place, symlinks=True, ignore=skipped, dirs_exist_ok=True, copy_function=_copy_plain_file
        )
    return place


def _new_folder(parent: Path, name: str) -> Path:
    for number in itertools.count(1):
        with suppress(FileExistsError):
            place = parent / (name if number == 1 else f"{name}.{number}")
            place.mkdir(parents=True)
            break
    return place


def _copy_plain_file(source: str, target: str) -> None:
    """An agent's file must not come out set-uid."""
    shutil.copyfile(source, target)
    Path(target).chmod(Path(source).stat().st_mode & 0o755)
