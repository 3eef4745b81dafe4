"""Keeps each stretch on disk as it arrives, so that a recording that is killed can go on."""

import json
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from plimsoll_traces import TraceError
from plimsoll_traces.recording.stretches import Stretch
from plimsoll_traces.tables.files import table_files

FORMAT_VERSION = 2


class Spool:
    def __init__(self, trace_folder: Path, settings: dict[str, Any]) -> None:
        """`settings` are those that must be the same for a run to take up another's stretches."""
        self._folder = trace_folder / ".recording"
        self._settings = json.dumps({"format_version": FORMAT_VERSION, **settings})
        trace_folder.mkdir(parents=True, exist_ok=True)
        if self.spans():
            known = [json.dumps({"format_version": n + 1, **settings}) for n in range(FORMAT_VERSION)]
            if (self._folder / "settings.json").read_text() not in known:
                raise TraceError(
                    f"{trace_folder} holds an unfinished recording with another source or step: "
                    "repeat its command to finish it, or choose another folder"
                )
        elif any(
            table_files(trace_folder, table) for table in ("nodes", "pods", "usage", "tenants", "capacity")
        ):
            raise TraceError(f"{trace_folder} already holds a trace: remove it, or choose another folder")

    def spans(self) -> list[range]:
        """The steps of each stretch, in order."""
        names = (path.stem.partition("-") for path in self._folder.glob("*-*.stretch"))
        return sorted((range(int(first), int(stop)) for first, _, stop in names), key=lambda span: span.start)

    def keep(self, stretch: Stretch) -> None:
        """Replaces a stretch with the same steps."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        partial = self._folder / "partial"
        partial.write_text(self._settings)
        partial.replace(self._folder / "settings.json")
        partial.write_bytes(zlib.compress(msgspec.msgpack.encode(stretch), 1))
        partial.replace(self._path(range(stretch.first, stretch.stop)))

    def stretches(self, steps: range) -> Iterator[Stretch]:
        """Those that overlap these steps, one in memory at a time."""
        for span in self.spans():
            if span.start < steps.stop and span.stop > steps.start:
                try:
                    yield msgspec.msgpack.decode(zlib.decompress(self._path(span).read_bytes()), type=Stretch)
                except (zlib.error, msgspec.DecodeError) as error:
                    raise TraceError(
                        f"{self._path(span)} is damaged: remove it and run this again"
                    ) from error

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, span: range) -> Path:
        return self._folder / f"{span.start}-{span.stop}.stretch"
