"""The latest known version of each object, from watches, from lists and from our own writes."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from plimsoll_kube.api.client import Client, Json
from plimsoll_kube.api.errors import KubeError, NotFoundError
from plimsoll_operator.quota.api.records import Record

Kept = TypeVar("Kept", bound=Record)


class Store(Generic[Kept]):
    """A watch that lags behind our own write never hides it, or a round would grant the same room twice."""

    def __init__(
        self, path: str, parse: Callable[[Json], Kept], changed: Callable[[Kept | None, Kept | None], None]
    ) -> None:
        self.path = path
        self._parse = parse
        self._changed = changed
        self._by_namespace: dict[str, dict[str, Kept]] = {}
        self._deleted: deque[str] = deque(maxlen=256)

    def __iter__(self) -> Iterator[Kept]:
        return (record for records in self._by_namespace.values() for record in records.values())

    def within(self, namespace: str) -> dict[str, Kept]:
        return self._by_namespace.get(namespace, {})

    def get(self, name: str, namespace: str = "") -> Kept | None:
        return self.within(namespace).get(name)

    def put(self, body: Json) -> None:
        known = self._known(body)
        if known is None or known.version < int(body["metadata"]["resourceVersion"]):
            self._set(known, self._parse(body))

    def seen(self, _key: str, body: Json) -> None:
        self.put(body)

    def gone(self, key: str) -> None:
        self.remove(*reversed(key.split("/")))

    def put_reply(self, body: Json) -> None:
        """The reply to a call, which can arrive after the news of the object's deletion."""
        if body["metadata"]["uid"] not in self._deleted:
            self.put(body)

    def remove(self, name: str, namespace: str = "", *, uid: str | None = None) -> None:
        known = self.get(name, namespace)
        if known is None or uid not in (None, known.uid):
            return
        self._deleted.append(known.uid)
        del self._by_namespace[namespace][name]
        if not self._by_namespace[namespace]:
            del self._by_namespace[namespace]
        self._changed(known, None)

    async def refresh(self, client: Client) -> None:
        """A consistent list, which outranks all that was known before it began."""
        earlier = {(record.namespace, record.name): record for record in self}
        for body in await client.list(self.path):
            metadata = body["metadata"]
            known = earlier.pop((metadata.get("namespace", ""), metadata["name"]), None)
            if known is None or known is not self._known(body):
                self.put_reply(body)
            elif known.version != int(metadata["resourceVersion"]):  # lower, after etcd is restored
                self._set(known, self._parse(body))
        for (namespace, name), known in earlier.items():
            if known is self.get(name, namespace):
                self.remove(name, namespace)

    async def refresh_one(self, client: Client, name: str, namespace: str = "") -> None:
        """Catches up on one object, if the API server can be reached."""
        root, _, plural = self.path.rpartition("/")
        known = self.get(name, namespace)
        try:
            self.put_reply(
                await client.get(f"{root}{namespace and '/namespaces/' + namespace}/{plural}/{name}")
            )
        except KubeError as error:
            if known and isinstance(error, NotFoundError):
                self.remove(name, namespace, uid=known.uid)

    def _known(self, body: Json) -> Kept | None:
        return self.get(body["metadata"]["name"], body["metadata"].get("namespace", ""))

    def _set(self, old: Kept | None, new: Kept) -> None:
        self._by_namespace.setdefault(new.namespace, {})[new.name] = new
        self._changed(old, new)
