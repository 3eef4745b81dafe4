"""What a real Prometheus leaves to the proxies and stores in front of it."""

import pytest
from aiohttp import BasicAuth, web

from plimsoll_kube.usage.prometheus import PrometheusAccess, PrometheusError, connect_prometheus
from tests.kube.fake_api import serving


def answering(seen, **more):
    async def handle(request):
        seen.append(request.headers)
        return web.json_response({"data": {"result": [{"metric": {}, "value": [1, "2"]}]}, **more})

    return handle


async def ask(url, **access):
    async with connect_prometheus(PrometheusAccess(url=url, **access)) as prometheus:
        assert [series.number async for batch in prometheus.query("up", at=1) for series in batch] == [2]
        return prometheus


@pytest.mark.parametrize("mounted", [False, True])
async def test_headers_and_basic_auth_are_sent(tmp_path, mounted):
    for name, text in {
        "key": "\ufeffk3y\r\n",
        "pair": "ann:p:é\n",
        "username": "ann",
        "password": "p:é",
    }.items():
        (tmp_path / name).write_text(text)
    seen, headers = [], (("X-Scope-OrgID", "prod"), ("X-Key", tmp_path / "key"))
    async with serving(answering(seen)) as url:
        await ask(url, headers=headers, basic_auth_file=tmp_path if mounted else tmp_path / "pair")
    assert (seen[0]["X-Scope-OrgID"], seen[0]["X-Key"]) == ("prod", "k3y")
    assert BasicAuth.decode(seen[0]["Authorization"], "utf-8")[:2] == ("ann", "p:é")


async def test_headers_do_not_follow_a_redirect_to_another_server():
    seen = []
    async with serving(answering(seen)) as elsewhere:

        async def redirect(_):
            raise web.HTTPTemporaryRedirect(elsewhere)

        async with serving(redirect) as url:
            await ask(url, headers=(("X-Key", "k3y"),))
    assert "X-Key" not in seen[0]


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ([("X Key", "hunter2")], "a header's name"),
        ([("X-Key", "hunter2\r\nHost: x")], "one line"),
        ([("X-Key", "a"), ("x-key", "hunter2")], "set already"),
    ],
)
async def test_a_bad_header_is_refused_and_not_quoted(headers, message):
    async with serving(answering([])) as url:
        with pytest.raises(PrometheusError, match=message) as caught:
            await ask(url, headers=tuple(headers))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("more", "partial"),
    [
        ({"warnings": ["store 10.0.0.1: unavailable"]}, 1),
        ({"isPartial": True}, 1),
        ({"isPartial": False, "warnings": ["PromQL info: metric might not be a counter"]}, 0),
    ],
)
async def test_a_partial_answer_is_counted_and_logged(caplog, more, partial):
    async with serving(answering([], **more)) as url:
        assert (await ask(url)).partial_answers == partial
    assert caplog.text.count("only in part") == partial
