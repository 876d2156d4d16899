"""Replaces a file in one step, keeping its mode, owner and extended attributes."""

import os
import stat
import sys
from contextlib import ExitStack, suppress

from treadle_tools.disk.safe_path import open_in


def replace_file(folder: int, name: str, content: bytes) -> int:
    """Write beside the file, then rename over it. Returns how many hard links were left with the old content."""
    draft = f".treadle-{os.urandom(6).hex()}.tmp"
    with ExitStack() as stack:
        old = None
        with suppress(FileNotFoundError):
            old = stack.enter_context(open_in(folder, name)).fileno()
        others = 0 if old is None else os.fstat(old).st_nlink - 1
        mode = 0o666 if old is None else 0o600  # a new file follows the umask; a private one is never open to others
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                if old is not None:
                    copy_metadata(old, descriptor)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            os.unlink(draft, dir_fd=folder)
            raise
    return others


def overwrite_file(folder: int, name: str, text: bytes) -> None:
    """In place, for a file whose mount or sandbox rule a rename would lose. Blank lines cover the old text's end."""
    with open(os.open(name, os.O_WRONLY | os.O_NOFOLLOW, dir_fd=folder), "wb") as file:
        file.write(text.ljust(os.fstat(file.fileno()).st_size, b"\n"))
        file.truncate(len(text))


def copy_metadata(old: int, new: int) -> None:
    """As much as this user and this file system allow."""
    status = os.fstat(old)
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.fchown(new, owner, group)
    if sys.platform == "linux":
        with suppress(OSError):
            for attribute in os.listxattr(old):
                with suppress(OSError):
                    os.setxattr(new, attribute, os.getxattr(old, attribute))
    with suppress(PermissionError):
        os.fchmod(new, stat.S_IMODE(status.st_mode))
