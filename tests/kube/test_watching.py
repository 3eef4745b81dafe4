import asyncio

import pytest

from plimsoll_kube.api.client import connect
from plimsoll_kube.api.watching import Watch
from plimsoll_kube.objects.core import Node
from tests.kube.fake_api import NODES, fake_api, until


def node(name, **more):
    return {"metadata": {"name": name}, **more}


@pytest.fixture
async def api(tmp_path):
    async with fake_api(tmp_path) as api:
        for name in "abc":
            api.put(NODES, node(name))
        yield api


@pytest.fixture
async def follow(api):
    tasks = []
    async with connect(api.kubeconfig) as client:

        async def start(**options):
            reports = []
            changed, gone = (
                (lambda key, _: reports.append(f"+{key}")),
                (lambda key: reports.append(f"-{key}")),
            )
            watch = Watch(client, NODES, Node, changed=changed, gone=gone, **options)
            tasks.append(asyncio.create_task(watch.run()))
            await until(lambda: api.is_watched(NODES))
            return watch, reports

        yield start
        for task in tasks:
            assert task.cancel(), "the watch ended by itself"


def watches(api):
    return [query for _, query in api.calls if "watch" in query]


def error(code):
    return {"type": "ERROR", "object": {"kind": "Status", "code": code, "message": "no"}}


@pytest.mark.parametrize("code", [410, 504])
async def test_an_unusable_version_leads_to_a_list_that_reports_only_what_was_missed(api, follow, code):
    watch, reports = await follow()
    api.remove(NODES, "a", announce=False)
    api.put(NODES, node("b"), announce=False)
    api.send(NODES, error(code))
    await until(lambda: "-a" in reports)
    assert reports == ["+a", "+b", "+c", "+b", "-a"]
    assert watch.breaks == {"expired": 1}


@pytest.mark.parametrize("fault", [error(500), error(429), b"<html>Bad gateway</html>\n"])
async def test_after_another_fault_in_the_stream_it_resumes_from_the_last_bookmark(api, follow, fault):
    await follow()
    api.send(NODES, {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "77"}}})
    api.send(NODES, fault)
    await until(lambda: len(watches(api)) == 2)
    assert watches(api)[1]["resourceVersion"] == "77"
    assert len(api.calls) == 3


async def test_a_silent_stall_is_noticed_and_the_watch_is_opened_again(api, follow):
    watch, _ = await follow(renew_seconds=1)
    heard_at = watch.heard_at
    await until(lambda: len(watches(api)) == 2)
    assert watch.breaks == {"lost": 1}
    assert watch.heard_at == heard_at


async def test_a_list_that_expires_between_pages_starts_over_and_drops_nothing(api, follow):
    api.page_size, api.refusals = 2, [None, 410]
    watch, reports = await follow()
    assert reports == ["+a", "+b", "+c"]
    assert watch.synced.is_set()


async def test_an_object_that_does_not_decode_hides_no_other(api, follow):
    _, reports = await follow()
    api.put(NODES, node("odd", spec={"unschedulable": "perhaps"}))
    api.put(NODES, node("large", padding="x" * 1_500_000))
    await until(lambda: "+large" in reports)
    assert "+odd" not in reports
