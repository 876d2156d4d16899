"""python mac_disk.py FOLDER MOUNT: shows a folder as APFS would, where NFC and NFD spell the same name."""

import os
import sys
from unicodedata import normalize

from fuse import FUSE, Operations


class MacDisk(Operations):
    """Each name keeps the spelling that it was made with."""

    def __call__(self, operation, path, *arguments):
        return super().__call__(operation, self.real(path), *arguments)

    def real(self, path):
        found = sys.argv[1]
        for name in filter(None, (path or "").split("/")):
            same = (other for other in os.listdir(found) if normalize("NFD", other) == normalize("NFD", name))
            found = os.path.join(found, next(same, name))
        return found

    def getattr(self, path, file=None):
        status = os.lstat(path)
        return {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}

    def readdir(self, path, file):
        return [".", "..", *os.listdir(path)]

    def create(self, path, mode):
        return os.open(path, os.O_RDWR | os.O_CREAT, mode)

    def read(self, path, size, offset, file):
        return os.pread(file, size, offset)

    def write(self, path, data, offset, file):
        return os.pwrite(file, data, offset)

    def truncate(self, path, size, file=None):
        os.truncate(path, size)

    def release(self, path, file):
        os.close(file)

    def rename(self, path, target):
        os.rename(path, self.real(target))

    open, mkdir, rmdir, unlink, chmod, chown = os.open, os.mkdir, os.rmdir, os.unlink, os.chmod, os.chown


FUSE(MacDisk(), sys.argv[2], nothreads=True, use_ino=True, entry_timeout=0, attr_timeout=0)
