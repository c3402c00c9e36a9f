"""A FUSE mount that shows a directory, and answers nothing while a file exists.

Run as: python3 -m tests.integration.hanging_mount DIRECTORY MOUNT_POINT SWITCH_FILE
While it hangs, it makes SWITCH_FILE.asked when it is asked for anything.
"""

import os
import sys
import time
from pathlib import Path

from fusepy import FUSE, Operations


class Mirror(Operations):
    def __init__(self, directory, switch):
        self.directory, self.switch = directory, switch

    def __call__(self, operation, path, *arguments):
        while self.switch.exists():
            self.switch.with_suffix(".asked").touch()
            time.sleep(0.02)
        return super().__call__(operation, self.directory + path, *arguments)

    def getattr(self, path, _=None):
        status = os.stat(path)
        return {name: getattr(status, name) for name in ("st_mode", "st_size", "st_ino")}

    def read(self, path, size, offset, _):
        with open(path, "rb") as file:
            return os.pread(file.fileno(), size, offset)


if __name__ == "__main__":
    directory, mount_point, switch = sys.argv[1:]
    options = dict(foreground=True, ro=True, use_ino=True, allow_other=True, kernel_cache=True)
    FUSE(Mirror(directory, Path(switch)), mount_point, **options)
