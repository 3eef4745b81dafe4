import asyncio
import contextlib
import re
from functools import partial

import aiohttp
import pytest
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_kube.api.errors import ForbiddenError, NotFoundError, UnreachableError
from plimsoll_policy.savings.prices import Prices
from plimsoll_web import formats, pages, server
from plimsoll_web.export import write_site
from plimsoll_web.pages import Site
from plimsoll_web.snapshot import Scope, read_snapshot
from tests.web.stand_in import StandIn, profile

MARKUP = "</script><img src=x onerror=alert(1)>"
WEB = "workloads/shop/deployment-web.html"


async def site_of(client, **scope):
    return Site(await read_snapshot(client, Scope(**scope), lambda step: None))


async def export(folder, client, **scope):
    await write_site(await site_of(client, **scope), client, folder, lambda step: None)
    return {path: path.read_text() for path in folder.rglob("*.html")}


@pytest.fixture
def served(monkeypatch):
    monkeypatch.setattr(server, "_FRESH_SECONDS", 0)
    monkeypatch.setattr(server, "_REST", 0)
    monkeypatch.setattr(server, "_WAIT_SECONDS", 60)
    monkeypatch.setattr(server, "_FIRST_WAIT_SECONDS", 60)

    @contextlib.asynccontextmanager
    async def serve(client):
        listener, readings = server.listen(0), server.Readings(partial(read_snapshot, client, Scope()))
        host, port = listener.getsockname()
        task = asyncio.create_task(server.serve(client, readings, listener))
        async with aiohttp.ClientSession(f"http://{host}:{port}") as session:

            async def get(address="", method="GET", **headers):
                async with session.request(method, f"/{address}", headers=headers) as response:
                    return response.status, await response.text()

            yield get
        task.cancel()

    return serve


async def test_another_host_name_and_a_write_are_refused(served):
    async with served(StandIn(profile())) as get:
        assert (await get(Host="localhost:8470"))[0] == 200
        assert await get(Host="plimsoll.example") == (400, "Invalid host header")
        assert (await get(method="POST"))[0] == 405
        assert (await get("static/%2e%2e/pages.py"))[0] == 404


async def test_the_first_load_shows_progress(served, monkeypatch):
    client = StandIn(profile())
    client.answering.clear()
    async with served(client) as get:
        monkeypatch.setattr(server, "_FIRST_WAIT_SECONDS", 0.01)
        status, page = await get()
        assert (status, "Reading workloads" in page, "<progress" in page) == (202, True, True)
        monkeypatch.setattr(server, "_FIRST_WAIT_SECONDS", 60)
        client.answering.set()
        assert "Saved now" in (await get())[1]


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (UnreachableError("no answer"), "kubectl get nodes"),
        (NotFoundError(404, "NotFound", "no such resource"), "Install or upgrade"),
        (ForbiddenError(403, "Forbidden", "not for you"), "plimsoll ui -n NAMESPACE"),
    ],
)
async def test_a_cluster_that_cannot_be_read_says_what_to_do_and_is_tried_again(served, error, advice):
    client = StandIn(profile())
    client.error = error
    async with served(client) as get:
        status, page = await get()
        assert (status, advice in page, str(error) in page) == (503, True, True)
        client.error = None
        assert (await get())[0] == 200


async def test_old_figures_say_so_when_the_cluster_goes_away(served):
    async with served(client := StandIn(profile())) as get:
        assert "These figures are old" not in (await get())[1]
        client.error = UnreachableError("no answer")
        status, page = await get(WEB)
        assert (status, "These figures are old" in page, "Saved now" in page) == (200, True, True)


@pytest.mark.parametrize(
    ("profiles", "address", "words"),
    [
        ([], "index.html", "No workload has a profile yet"),
        ([], "nodes.html", "This cluster has no nodes"),
        ([], "pools.html", "There is no QuotaPool"),
        ([profile(state="Learning", reasons=["Learning"])], "index.html", "still learning 1 of 1 workload"),
        ([profile(state="Learning", reasons=["Learning"])], WEB, "There is no chart yet"),
        ([profile(learned="{")], WEB, "Its stored history could not be read"),
    ],
)
async def test_empty_and_learning_pages_say_what_to_do(profiles, address, words):
    client = StandIn(*profiles)
    assert words in await (await site_of(client)).page(address, client)


async def test_a_pause_a_hot_node_and_a_move_are_shown():
    client, now = StandIn(profile()), "2027-01-01T00:00:00Z"
    usage = {"metadata": {"name": "n1"}, "timestamp": now, "usage": {"cpu": "7", "memory": "1Gi"}}
    client.lists = {
        "/api/v1/configmaps": [{"metadata": {"namespace": "shop"}, "data": {"reason": "<b>slow"}}],
        "/api/v1/nodes": [{"metadata": {"name": "n1"}, "status": {"allocatable": {"cpu": "8"}}}],
        "/apis/metrics.k8s.io/v1beta1/nodes": [usage],
        "/api/v1/events": [{"message": "Moved <web>", "involvedObject": {"name": "n1"}, "eventTime": now}],
    }
    site = await site_of(client)
    cluster, team, nodes = [
        await site.page(a, client) for a in ("index.html", "teams/shop.html", "nodes.html")
    ]
    assert "namespace shop is paused: &lt;b&gt;slow" in cluster and "&lt;b&gt;slow" in team
    assert "1 node is hot now" in cluster and "Nothing is" not in cluster
    assert ">88%<" in nodes and "Moved &lt;web&gt;" in nodes


async def test_money_is_the_saved_requests_for_a_month():
    client = StandIn(profile())
    page = await (await site_of(client, prices=Prices(core=0.1))).page("index.html", client)
    assert re.search(r"Saved now</span>\s*<strong>219 ", page)  # 3 cores for 730 hours


async def test_text_from_the_cluster_stays_text_and_every_link_has_its_file(tmp_path):
    change = {"time": "2027-01-01T00:00:00Z", "container": MARKUP, "to": {MARKUP: MARKUP}, "message": MARKUP}
    odd = profile(f"../../{MARKUP}", message=f"`{MARKUP}` {MARKUP}", sizing={"changes": [change]})
    odd["status"]["containers"][0]["name"] = MARKUP
    written = await export(tmp_path, StandIn(odd, profile("a" * 242)))
    assert not any("<img" in page for page in written.values())
    assert sum("&lt;img src=x" in page for page in written.values()) == 3
    for path, page in written.items():
        links = re.findall(r'<[^<>]* (?:href|src)="([^"#]+)"', page)
        assert links and all((path.parent / link).is_file() for link in links)


async def test_a_copy_for_one_team_keeps_nothing_of_an_earlier_copy(tmp_path):
    client = StandIn(profile(), profile("ledger", "finance"))
    (tmp_path / "notes.txt").write_text("mine")
    assert "finance" in "".join((await export(tmp_path, client)).values())
    assert "finance" not in "".join((await export(tmp_path, client, namespace="shop")).values())
    assert (tmp_path / "notes.txt").read_text() == "mine"


async def test_a_copy_does_not_replace_somebody_elses_files(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(FileExistsError):
        await export(tmp_path, StandIn())
    assert (tmp_path / "index.html").read_text() == "mine"


async def test_every_workload_of_a_large_team_is_on_one_of_its_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "WORKLOADS_ON_A_PAGE", 2)
    written = await export(tmp_path, StandIn(*(profile(f"app-{number}") for number in range(5))))
    parts = [page for path, page in written.items() if path.parent.name == "teams"]
    assert sorted(re.findall(r">app-(\d)<", "".join(parts))) == list("01234")


@pytest.mark.parametrize(
    ("flags", "words"), [(["--port=1", "--out=x"], "not both"), (["-n", "a/b"], "lower-case letters")]
)
def test_bad_flags_are_refused(flags, words):
    result = CliRunner().invoke(app, ["ui", *flags])
    assert (result.exit_code, words in result.output) == (1, True)


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0"), (-0.001, "0"), (10, "10"), (100, "100"), (0.255, "0.26"), (12345.6, "12,346")],
)
def test_numbers_are_short(value, text):
    assert formats.number(value) == text
