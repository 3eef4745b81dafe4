import errno
import os
from pathlib import Path

import pytest

from plimsoll_traces.writing import replacing


def test_a_write_that_fails_halfway_leaves_the_earlier_file_and_names_it(tmp_path):
    def write_half():
        with replacing(tmp_path / "report.html") as file:
            file.write("half")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "report.html").write_text("earlier")
    with pytest.raises(OSError, match=r"No space.*report\.html"):
        write_half()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"report.html": "earlier"}


def test_a_link_and_a_private_mode_outlast_a_write(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(mode=0o600)
    link.symlink_to(real)
    with replacing(link) as file:
        file.write("new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_a_pipe_is_written_and_not_replaced():
    reading, writing = os.pipe()
    with replacing(Path(f"/dev/fd/{writing}")) as file:
        file.write("through")
    assert os.read(reading, 100) == b"through"
    for end in (reading, writing):
        os.close(end)
