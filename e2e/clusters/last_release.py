"""The source of the last release, from this repository's history."""

import subprocess
import tempfile
from pathlib import Path

from e2e.clusters.cluster import REPOSITORY, SetupError
from plimsoll_sandbox.binaries import cache_folder

COMMIT = "f8e9009046094cd23cc98b971fe609ce03fc8644"
IMAGE = {"repository": "localhost/plimsoll", "tag": "last-release"}


def source():
    folder = cache_folder() / f"release-{COMMIT[:7]}"
    if not folder.exists():
        archive = subprocess.run(["git", "-C", REPOSITORY, "archive", COMMIT], capture_output=True)
        if archive.returncode:
            raise SetupError(
                f"The last release, commit {COMMIT[:7]}, is missing: run `git fetch --unshallow`."
            )
        folder.parent.mkdir(parents=True, exist_ok=True)
        unfinished = Path(tempfile.mkdtemp(dir=folder.parent))
        subprocess.run(["tar", "-x", "-C", unfinished], input=archive.stdout, check=True)
        unfinished.rename(folder)
    return folder
