"""`trace.json`: the format version, and what the tables cannot say. A trace may lack it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import msgspec

from plimsoll_traces.base import FORMAT_VERSION, MIB, Autoscaler, Provenance, TraceError

FILE_NAME = "trace.json"


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    origin: Annotated[int, msgspec.Meta(ge=0, le=2**35)] = 0
    autoscaler: Autoscaler = ""
    credit: tuple[str, ...] = ()
    recipe: dict[str, Any] = {}
    notes: tuple[str, ...] = ()

    @property
    def provenance(self) -> Provenance:
        return Provenance(credit=self.credit, recipe=self.recipe, notes=self.notes)


def read_manifest(folder: Path) -> Manifest:
    path = folder / FILE_NAME
    if not path.is_file():
        return Manifest()
    if path.stat().st_size > MIB:
        raise TraceError(f"{path} is over the limit of 1 MiB")
    try:
        content = json.loads(path.read_bytes())
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise TraceError(
                f"it has format version {version}, and this release reads {FORMAT_VERSION}: upgrade Plimsoll"
            )
        return msgspec.convert(content, Manifest)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise TraceError(f"{path}: {error}") from error


def manifest_text(origin: int, provenance: Provenance, autoscaler: Autoscaler) -> str:
    content = {"format_version": FORMAT_VERSION, "origin": origin, **asdict(provenance)}
    return json.dumps(content | ({"autoscaler": autoscaler} if autoscaler else {}), indent=2) + "\n"
