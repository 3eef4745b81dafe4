"""Cuts a long JSON answer into batches as it arrives, so that neither memory nor pauses grow with it.

ijson builds every field of every item, so with it a list of pods takes 27 times the CPU.
"""

import re

import msgspec

from plimsoll_kube.api.decoding import decode_any_depth
from plimsoll_kube.api.errors import KubeError

MAX_UNSPLIT_BYTES = 64 * 2**20
_FIRST_KEY = re.compile(rb'\s*(\{\s*"\w+")')
_ATTEMPTS = 8
_decode_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


class ArraySplitter:
    """Takes whole items off the array named `member`.

    Items are taken to start alike, which gives places to cut. A cut is made only where all that comes
    before it parses, so a lookalike inside an item does no harm.
    """

    def __init__(self, member: str) -> None:
        self._opening = re.compile(rb'"%s"\s*:\s*\[' % member.encode())
        self._head = b""
        self._item_start = b""
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[msgspec.Raw]:
        self._buffer += chunk
        if len(self._buffer) > MAX_UNSPLIT_BYTES:
            raise KubeError(f"an item of the answer is over the limit of {MAX_UNSPLIT_BYTES // 2**20} MiB")
        if not self._item_start and not self._find_start():
            return []
        cut = len(self._buffer)
        for _ in range(_ATTEMPTS):
            cut = self._buffer.rfind(self._item_start, 0, cut)
            if cut <= 0:
                break
            before = self._buffer[:cut].rstrip()
            if not before.endswith(b","):
                continue
            try:
                items = decode_any_depth(_decode_items, b"[" + before[:-1] + b"]")
            except ValueError:
                continue
            del self._buffer[:cut]
            return items
        return []

    def rest(self) -> bytes:
        """The document, less the items that were taken."""
        return self._head + self._buffer

    def _find_start(self) -> bool:
        opening = self._opening.search(self._buffer)
        first = opening and _FIRST_KEY.match(self._buffer, opening.end())
        if not first:
            return False
        self._head, self._item_start = bytes(self._buffer[: first.start(1)]), bytes(first[1])
        del self._buffer[: len(self._head)]
        return True
