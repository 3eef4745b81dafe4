import pytest
from aiohttp import web

from plimsoll_kube.api.client import connect
from plimsoll_kube.api.credentials import load_credentials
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
