"""Copies a file as cheaply as the file system allows."""

import fcntl
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from treadle_tools.disk.safe_path import open_in

_FICLONE = 0x40049409


def copy_file(folder: int | None, name: str, to: Path | str, to_folder: int | None = None) -> None:
    """To a new file, with the same mode, owner and modification time. No link is followed."""
    with open_in(folder, name) as source:
        status = os.fstat(source.fileno())
        target = open(os.open(to, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=to_folder), "wb")  # noqa: SIM115
        try:
            with target:
                try:
                    fcntl.ioctl(target, _FICLONE, source.fileno())
                except OSError:
                    shutil.copyfileobj(source, target, 2**20)
                    target.flush()
                with suppress(OSError):
                    os.fchown(target.fileno(), status.st_uid, status.st_gid)
                os.fchmod(target.fileno(), stat.S_IMODE(status.st_mode))
                os.utime(target.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
        except BaseException:
            os.unlink(to, dir_fd=to_folder)
            raise


def link_or_copy(folder: int | None, name: str, to: Path | str, to_folder: int | None = None) -> None:
    """For a file that is not about to change in place."""
    try:
        os.link(name, to, src_dir_fd=folder, dst_dir_fd=to_folder, follow_symlinks=False)
    except (FileExistsError, FileNotFoundError):
        raise
    except OSError:
        copy_file(folder, name, to, to_folder)
