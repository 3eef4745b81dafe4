"""Writes the site as static files. A copy that fails leaves the earlier one whole."""

import errno
import tempfile
from pathlib import Path

from plimsoll_kube.api.client import Client
from plimsoll_web.addresses import TOP_LEVEL
from plimsoll_web.pages import STATIC_FILES, Site
from plimsoll_web.snapshot import Progress

_MARK = ".plimsoll-ui"


def check_folder(folder: Path) -> None:
    """Only an earlier copy of the site may be replaced."""
    if folder.exists() and not folder.is_dir():
        raise OSError(errno.ENOTDIR, "it is not a folder", str(folder))
    for path in (folder / name for name in TOP_LEVEL):
        if path.exists() and not (folder / _MARK).exists():
            raise OSError(errno.EEXIST, "Plimsoll did not write it, so choose another folder", str(path))


async def write_site(site: Site, client: Client, folder: Path, progress: Progress) -> int:
    """Returns the number of pages. No page of an earlier copy stays, since it may show other teams."""
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    addresses = site.addresses()
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        for address, file in STATIC_FILES.items():
            _write(new / address, file.read_bytes())
        for done, address in enumerate(addresses):
            progress(f"Writing page {done + 1:,} of {len(addresses):,}")
            _write(new / address, (await site.page(address, client, live=False) or "").encode())
        old.mkdir()
        (folder / _MARK).touch()
        for name in TOP_LEVEL:
            for source, target in ((folder / name, old / name), (new / name, folder / name)):
                if source.exists():
                    source.rename(target)
    return len(addresses)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
