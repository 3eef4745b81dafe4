import asyncio
from unittest.mock import AsyncMock

import pytest

from plimsoll_cli.namespaces import check_namespace
from plimsoll_kube.api.errors import ForbiddenError, KubeError, NotFoundError


def test_a_missing_namespace_is_named_and_not_taken_for_a_missing_api():
    client = AsyncMock()
    client.get.side_effect = NotFoundError(404, "NotFound", 'namespaces "shpo" not found')
    with pytest.raises(KubeError, match='"shpo" not found') as raised:
        asyncio.run(check_namespace(client, "shpo"))
    assert not isinstance(raised.value, NotFoundError)


def test_a_caller_who_may_not_read_the_namespace_is_let_through():
    client = AsyncMock()
    client.get.side_effect = ForbiddenError(403, "Forbidden", "namespaces is forbidden")
    asyncio.run(check_namespace(client, "shop"))
    client.get.assert_awaited_once_with("/api/v1/namespaces/shop")
