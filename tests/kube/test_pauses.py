import asyncio
import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plimsoll_kube.api.client import connect
from plimsoll_kube.sizing.pauses import (
    ALL_CONFIG_MAPS,
    Pause,
    PauseObject,
    Pauses,
    pause_manifest,
    read_pause,
    strongest,
)
from tests.kube.fake_api import fake_api, until

NOW = 1_799_143_200  # 2027-01-05T10:00:00Z
VERSION_1 = {
    "version": "1",
    "reason": "checkout is slow",
    "by": "ana",
    "since": "2027-01-05T10:00:00Z",
    "until": "2027-01-05T11:00:00Z",
    "restore": "true",
}


def read(data, namespace="shop"):
    stored = msgspec.convert({"metadata": {"namespace": namespace}, "data": data}, PauseObject)
    return read_pause(stored, own_namespace="plimsoll-system")


def test_version_1_is_read_and_written():
    pause = read(VERSION_1)
    assert (pause.since, pause.until, pause.restore) == (NOW, NOW + 3600, True)
    assert pause.describe() == "namespace shop is paused by ana until 2027-01-05T11:00:00Z: checkout is slow"
    assert pause_manifest(pause)["data"] == VERSION_1


def test_values_may_be_typed_loosely():
    typed = {"restore": " True\r\n", "until": "2027-01-05 12:00:00+01:00\n", "reason": "checkout  is\nslow"}
    assert read(VERSION_1 | typed) == read(VERSION_1)


@pytest.mark.parametrize(
    "odd", [{"version": "2"}, {"until": "tomorrow"}, {"until": "2027-01-05T11:00:00"}, {"restore": "maybe"}]
)
def test_a_malformed_pause_holds_for_good_and_says_why(odd):
    pause = read(VERSION_1 | odd)
    assert pause.until == math.inf
    assert next(iter(odd)) in pause.describe()


@given(st.none() | st.dictionaries(st.sampled_from(sorted(VERSION_1)), st.text() | st.datetimes().map(str)))
def test_any_data_is_a_pause_that_can_be_printed(data):
    assert read(data).describe().isprintable()


def test_a_restore_wins_only_while_it_holds():
    cluster, team = read({}, "plimsoll-system"), read(VERSION_1)
    assert strongest([cluster, team], NOW) == team
    assert strongest([cluster, team], NOW + 3600) == cluster
    assert strongest([None, team], NOW + 3600) is None


async def test_the_watcher_holds_until_it_knows_and_then_follows_the_scope(tmp_path):
    async with fake_api(tmp_path) as api, connect(api.kubeconfig) as client:
        api.put(ALL_CONFIG_MAPS, pause_manifest(Pause(namespace="shop")))
        pauses = Pauses(client, own_namespace="plimsoll-system")
        assert pauses.holding("search", NOW)
        task = asyncio.create_task(pauses.watch.run())
        await until(lambda: api.is_watched(ALL_CONFIG_MAPS))
        assert pauses.holding("shop", NOW)
        assert not pauses.holding("search", NOW)
        api.remove(ALL_CONFIG_MAPS, "plimsoll-pause")
        await until(lambda: not pauses.holding("shop", NOW))
        api.put(ALL_CONFIG_MAPS, pause_manifest(Pause(namespace="plimsoll-system")))
        await until(lambda: pauses.holding("search", NOW))
        task.cancel()
