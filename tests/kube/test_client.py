import asyncio

import pytest
from aiohttp import web

from plimsoll_kube.api.client import connect
from plimsoll_kube.api.credentials import load_credentials, own_namespace
from plimsoll_kube.api.errors import ApiError, CredentialsError, KubeError, UnreachableError
from tests.kube.fake_api import serving, write_kubeconfig


async def test_a_proxy_s_error_page_becomes_a_short_error(tmp_path):
    async def gateway(_):
        return web.Response(status=502, text="Bad gateway" + " and so on" * 1000)

    async with serving(gateway) as url, connect(write_kubeconfig(tmp_path / "config", url)) as client:
        with pytest.raises(ApiError, match="Bad gateway") as caught:
            await client.get("/version")
    assert caught.value.status == 502
    assert len(str(caught.value)) <= 200


async def test_a_list_that_is_cut_short_is_an_error_and_not_a_shorter_list(tmp_path):
    async def cut_short(_):
        return web.Response(text='{"items": [{"metadata": {}}, {"metadata": {}}')

    async with serving(cut_short) as url, connect(write_kubeconfig(tmp_path / "config", url)) as client:
        with pytest.raises(KubeError, match="truncated"):
            await client.list("/api/v1/pods")


async def test_a_server_that_has_stopped_is_named(tmp_path):
    async def unused(_):
        return web.Response()

    async with serving(unused) as url:
        pass
    async with connect(write_kubeconfig(tmp_path / "config", url)) as client:
        with pytest.raises(UnreachableError, match=url):
            await client.get("/version")


@pytest.mark.parametrize("text", ["", "[]", "token: hunter2: {", "clusters: 3", "\0\0"])
def test_a_malformed_kubeconfig_is_named_and_not_quoted(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(CredentialsError, match=str(tmp_path / "config")) as caught:
        load_credentials(tmp_path / "config")
    assert "hunter2" not in str(caught.value)


def test_a_missing_kubeconfig_says_how_to_name_one(tmp_path):
    with pytest.raises(CredentialsError, match="--kubeconfig"):
        load_credentials(tmp_path / "absent")


class Server:
    """Gives each of `statuses` in turn, and then 200."""

    def __init__(self, *statuses, retry_after="0"):
        self.statuses, self.retry_after, self.calls = list(statuses), retry_after, []

    async def handle(self, request):
        self.calls.append(request)
        status = self.statuses.pop(0) if self.statuses else 200
        page = {"items": [{"page": len(self.calls)}], "metadata": {"continue": "2" * (len(self.calls) == 1)}}
        return web.json_response(page, status=status, headers={"Retry-After": self.retry_after})


async def test_a_list_waits_as_long_as_a_busy_server_says_and_goes_on_from_its_page(tmp_path, monkeypatch):
    server, waits, sleep = Server(200, 429, 429, retry_after="7"), [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    async with serving(server.handle) as url, connect(write_kubeconfig(tmp_path / "config", url)) as client:
        assert await client.list("/api/v1/pods") == [{"page": 1}, {"page": 4}]
    assert [call.query.get("continue") for call in server.calls] == [None, "2", "2", "2"]
    assert list(filter(None, waits)) == [7, 7]


@pytest.mark.parametrize(
    ("path", "retry_after", "calls"), [("/pods", "0", 11), ("/pods", "600", 1), ("/pods/a/eviction", "0", 1)]
)
async def test_retries_end_and_an_eviction_has_none(tmp_path, path, retry_after, calls):
    server = Server(*[429] * 20, retry_after=retry_after)
    async with serving(server.handle) as url, connect(write_kubeconfig(tmp_path / "config", url)) as client:
        with pytest.raises(ApiError) as caught:
            await client.create(path, {})
    assert (caught.value.status, caught.value.retry_seconds, len(server.calls)) == (
        429,
        int(retry_after),
        calls,
    )


async def test_every_call_impersonates_as_the_kubeconfig_says(tmp_path):
    user = {"as": "ann", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"acme.io/team": ["x"]}}
    server = Server()
    async with serving(server.handle) as url, connect(write_kubeconfig(tmp_path / "c", url, user)) as client:
        await client.get("/version")
    sent = [(name[12:], value) for name, value in server.calls[0].headers.items() if "Imperson" in name]
    assert sent == [
        ("User", "ann"),
        ("Uid", "7"),
        ("Group", "a"),
        ("Group", "b"),
        ("Extra-acme.io%2Fteam", "x"),
    ]


@pytest.mark.parametrize(
    ("user", "cluster", "message"),
    [
        ({"as-groups": ["admins"]}, {}, "need a user in `as`"),
        ({"as": "ann", "as-groups": "admins"}, {}, "takes a list"),
        ({"as": "ann\nX: y"}, {}, "one line"),
        ({"auth-provider": {"name": "azure"}}, {}, "use an exec plugin"),
        ({"exec": {"command": "false", "apiVersion": "v1"}}, {}, "gave no credentials"),
        (None, {"proxy-url": "socks5://proxy.invalid"}, "SOCKS"),
        (None, {"server": "api.invalid:6443"}, "must start with https://"),
    ],
)
def test_a_field_that_cannot_be_honoured_is_refused(tmp_path, user, cluster, message):
    with pytest.raises(CredentialsError, match=message):
        load_credentials(write_kubeconfig(tmp_path / "config", "https://api.invalid", user, **cluster))


def test_of_several_files_the_first_chooses_the_context_and_a_token_file_wins(tmp_path, monkeypatch):
    (tmp_path / "token").write_text("fresh\n")
    first = write_kubeconfig(tmp_path / "a", "https://a.invalid", {"token": "old", "tokenFile": "token"})
    first.write_text(first.read_text().replace('"user": "test"', '"user": "test", "namespace": "shop"'))
    second = write_kubeconfig(tmp_path / "b", "https://b.invalid")
    second.write_text(second.read_text().replace('"test"', '"prod"'))
    monkeypatch.setenv("KUBECONFIG", f"{first}:{second}")
    found = load_credentials(None)
    assert (found.server, found.authorization, own_namespace(None)) == (
        "https://a.invalid",
        "Bearer fresh",
        "shop",
    )


@pytest.mark.parametrize(
    ("server", "no_proxy", "own", "expected"),
    [
        ("10.0.0.1:443", "localhost,10.0.0.0/16", None, None),
        ("x.hcp.invalid:443", ".hcp.invalid", None, None),
        ("x.invalid", "*", None, None),
        ("10.1.0.1:443", "10.0.0.0/16", None, "http://env.invalid:3128"),
        ("x.invalid", "*", "http://own.invalid", "http://own.invalid"),
    ],
)
def test_no_proxy_exempts_from_the_environment_s_proxy(
    tmp_path, monkeypatch, server, no_proxy, own, expected
):
    for name, value in {"https_proxy": "env.invalid:3128", "no_proxy": no_proxy}.items():
        monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(name.upper(), value)
    config = write_kubeconfig(tmp_path / "config", f"https://{server}", **({"proxy-url": own} if own else {}))
    assert load_credentials(config).proxy == expected
