"""A guest's disk that loses every write that the guest has not flushed. QEMU logs the writes and
flushes in the format of Linux's dm-log-writes, and the log is replayed up to a flush."""

import shutil
import struct

from harness import host

SECTOR_BYTES = 512
LOG_MAGIC = 0x6A736677736872
FLUSH, DISCARD = 1, 4


class LoggedDisk:
    """An empty ext4 file system, which is /dev/vda in a Guest with `qemu_options`."""

    def __init__(self, folder):
        self.folder, self._empty, self._log = folder, folder / "empty", folder / "log"
        host.run("mke2fs", "-q", "-t", "ext4", "-b", "4096", "-E", "lazy_itable_init=0",
                 self._empty, "32M", check=True)
        image = shutil.copy(self._empty, folder / "image")
        self._log.touch()
        self.qemu_options = (
            "-blockdev", "driver=blklogwrites,node-name=disk,file.driver=file,log.driver=file,"
                         f"file.filename={image},log.filename={self._log}",
            "-device", "virtio-blk-pci,drive=disk,discard=off,write-zeroes=off")

    def _entries(self):
        """Each is (flags, offset, data)."""
        with self._log.open("rb") as log:
            magic, count = struct.unpack_from("<Q8xQ", log.read(SECTOR_BYTES))
            assert magic == LOG_MAGIC
            for _ in range(count):
                # The last entries may be counted, but not written yet.
                header = log.read(SECTOR_BYTES).ljust(SECTOR_BYTES, b"\0")
                sector, n_sectors, flags = struct.unpack_from("<QQQ", header)
                assert not flags & DISCARD
                yield flags, sector * SECTOR_BYTES, log.read(n_sectors * SECTOR_BYTES)

    def count_flushes(self):
        return sum(flags & FLUSH for flags, _, _ in self._entries())

    def files_after(self, n_flushes, keeps_write=lambda: False):
        """A folder with the files that a boot would find after so many flushes. Of the writes up
        to the next flush, the disk has those for which keeps_write() is true."""
        image, files = shutil.copy(self._empty, self.folder / "replayed"), self.folder / "files"
        with open(image, "r+b") as disk:
            for flags, offset, data in self._entries():
                if n_flushes > 0 or (n_flushes == 0 and keeps_write()):
                    disk.seek(offset)
                    disk.write(data)
                n_flushes -= flags & FLUSH
        shutil.rmtree(files, ignore_errors=True)
        files.mkdir()
        assert host.run("e2fsck", "-y", "-E", "journal_only", image).returncode in (0, 1)
        host.run("debugfs", "-R", f"rdump / {files}", image, check=True)
        return files
