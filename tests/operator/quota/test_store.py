from plimsoll_operator.quota.api.records import Namespace
from plimsoll_operator.quota.cache.store import Store


def body(version, name="a", uid="first"):
    return {"metadata": {"name": name, "uid": uid, "resourceVersion": str(version)}}


def store_of(*bodies):
    store = Store("/things", Namespace, lambda *_: None)
    for found in bodies:
        store.put(found)
    return store


class SlowList:
    """A list during which something else happens."""

    def __init__(self, items, meanwhile=lambda: None):
        self.items, self.meanwhile = items, meanwhile

    async def list(self, _):
        self.meanwhile()
        return self.items


def versions(store):
    return {record.name: record.version for record in store}


def test_a_lagging_watch_does_not_hide_our_own_write():
    assert versions(store_of(body(10), body(9))) == {"a": 10}


def test_a_late_reply_does_not_bring_back_what_was_deleted():
    store = store_of(body(1))
    store.remove("a")

    store.put_reply(body(2))

    assert versions(store) == {}


def test_late_news_of_a_deletion_spares_the_successor():
    store = store_of(body(1), body(3, uid="second"))

    store.remove("a", uid="first")

    assert versions(store) == {"a": 3}


async def test_a_list_removes_what_went_unannounced_and_keeps_what_came_meanwhile():
    store = store_of(body(1, "gone"), body(2, "kept", uid="2"))

    def meanwhile():
        store.put(body(8, "kept", uid="2"))
        store.put(body(9, "new", uid="3"))

    await store.refresh(SlowList([body(2, "kept", uid="2")], meanwhile))

    assert versions(store) == {"kept": 8, "new": 9}


async def test_a_list_wins_after_etcd_is_restored_to_an_earlier_version():
    store = store_of(body(500))

    await store.refresh(SlowList([body(7)]))

    assert versions(store) == {"a": 7}
