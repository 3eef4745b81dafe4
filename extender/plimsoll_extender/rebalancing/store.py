"""The journal of moves, kept in a ConfigMap.

Every replica reads it, so a replacement is steered whichever one kube-scheduler calls, and a new leader
knows what the last one did. Writes are conditional, so a deposed leader can begin no move.
"""

from typing import Literal

import msgspec

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError
from plimsoll_policy.rebalancing import Move

_KEY = "journal.json"


class _Stored(msgspec.Struct):
    version: Literal[1]
    moves: list[Move]


class JournalStore:
    def __init__(self, client: Client, namespace: str) -> None:
        self._client = client
        self._path = f"/api/v1/namespaces/{namespace}/configmaps/plimsoll-moves"
        self._version = ""

    async def read(self) -> list[Move]:
        found = await self._client.get(self._path)
        text = (found.get("data") or {}).get(_KEY)
        try:
            moves = msgspec.json.decode(text, type=_Stored).moves if text else []
        except ValueError as error:
            raise KubeError(f"{self._path} has a {_KEY} that this release cannot read: {error}") from error
        self._version = found["metadata"]["resourceVersion"]
        return moves

    async def write(self, moves: list[Move]) -> None:
        """Fails if anybody has written since the last read."""
        text = msgspec.json.encode(_Stored(1, moves)).decode()
        change: Json = {"metadata": {"resourceVersion": self._version}, "data": {_KEY: text}}
        self._version = (await self._client.patch(self._path, change))["metadata"]["resourceVersion"]
