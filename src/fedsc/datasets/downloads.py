"""Public archives: fetching them, and reading their files whether packed or not."""

import hashlib
import io
import sys
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from fedsc.atomic import replacing
from fedsc.errors import InputError

_PAUSES = (2.0, 8.0, 30.0)  # seconds before each retry
_TIMEOUT = 60.0  # seconds of silence from the server
_CHUNK = 2**16
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}


@dataclass(frozen=True)
class Archive:
    url: str
    sha256: str
    size: int  # bytes


class _DownloadError(Exception):
    def __init__(self, cause: str, may_pass: bool = True) -> None:
        super().__init__(cause)
        self.may_pass = may_pass


def fetch(archive: Archive, target: Path) -> None:
    """Make `target` the archive, or leave nothing there. A file already there is only checked."""
    if target.exists():
        _check_supplied(archive, target)
        return
    for pause in (*_PAUSES, None):
        try:
            with replacing(target) as file:
                _download(archive, file, target.name)
            return
        except _DownloadError as error:
            if pause is None or not error.may_pass:
                raise InputError(
                    f"{archive.url}: the download failed: {error}. Run again later, or get the "
                    f"file by hand and put it at {target}, or set data.path to the archive or its "
                    "unpacked folder"
                ) from None
            print(f"{archive.url}: {error}; trying again in {pause:g} s", file=sys.stderr)
            time.sleep(pause)


def _check_supplied(archive: Archive, target: Path) -> None:
    try:
        with target.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{target}: {error.strerror}; remove it and run again") from None
    if digest != archive.sha256:
        raise InputError(
            f"{target}: its checksum is not that of {archive.url}; remove it to download the "
            "archive, or set data.path to it to use it as it is"
        )


def _download(archive: Archive, file: IO[bytes], name: str) -> None:
    import requests
    from tqdm import tqdm

    digest = hashlib.sha256()
    try:
        with requests.get(archive.url, stream=True, timeout=_TIMEOUT) as response:
            if response.status_code != 200:
                raise _DownloadError(
                    f"the server answered with status {response.status_code}",
                    response.status_code in _PASSING_STATUSES,
                )
            interval = 0.2 if sys.stderr.isatty() else 10  # a log keeps every update
            with tqdm(
                desc=name, total=archive.size, unit="B", unit_scale=True, mininterval=interval
            ) as progress:
                for chunk in response.iter_content(_CHUNK):
                    file.write(chunk)
                    digest.update(chunk)
                    progress.update(len(chunk))
                    if file.tell() > archive.size:
                        break
    except requests.RequestException as error:
        raise _DownloadError(f"the connection failed or broke ({type(error).__name__})") from None
    if digest.hexdigest() == archive.sha256:
        return
    if "html" in response.headers.get("Content-Type", ""):
        raise _DownloadError("the server sent a web page, not the archive", may_pass=False)
    if file.tell() < archive.size:
        raise _DownloadError(f"only {file.tell():,} of {archive.size:,} bytes arrived")
    raise _DownloadError("the file has the wrong checksum", may_pass=False)


@contextmanager
def archive_files(path: Path) -> Iterator[dict[str, Callable[[], IO[bytes]]]]:
    """How to open each file in a zip archive or under a folder, by its name without folders.

    Damage that shows while the block reads them becomes an InputError.
    """
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder; check data.path")
    try:
        if path.is_dir():
            files = (file for file in sorted(path.rglob("*")) if file.is_file())
            yield {file.name: partial(io.FileIO, file) for file in files}
        else:
            with zipfile.ZipFile(path) as packed:
                names = packed.namelist()
                yield {PurePosixPath(name).name: partial(packed.open, name) for name in names}
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: cannot be read ({error}); get the archive again, and set data.path to the "
            "zip file or its unpacked folder"
        ) from None
