"""A table with more rows than the browser builds at first."""

import pytest
from selenium.webdriver.common.by import By

from plimsoll_web.export import write_site
from tests.web.stand_in import StandIn
from tests.web.test_site import MARKUP, site_of

NODES = 300
_SHOWN = "return [...document.querySelectorAll('tbody tr:not([hidden]) th')].map((th) => th.firstChild.data)"


@pytest.fixture
async def nodes_page(browser, tmp_path):
    client, names = StandIn(), [f"n{number:03}" for number in range(NODES - 1)] + [f"z{MARKUP}"]
    client.lists = {"/api/v1/nodes": [{"metadata": {"name": name}} for name in names]}
    await write_site(await site_of(client), client, tmp_path, lambda step: None)
    return (tmp_path / "nodes.html").as_uri()


def shown(browser):
    return [name.strip() for name in browser.execute_script(_SHOWN)]


async def test_every_row_can_be_found_sorted_and_shown(browser, nodes_page):
    browser.get(nodes_page)
    assert browser.find_element(By.CSS_SELECTOR, ".table-foot span").text == f"25 of {NODES} rows."
    more = browser.find_element(By.CSS_SELECTOR, ".table-foot button")
    while more.is_displayed():
        more.click()
    assert len(set(shown(browser))) == len(shown(browser)) == NODES
    browser.get(f"{nodes_page}?nodes.filter=n298")
    assert shown(browser) == ["n298"]
    browser.get(f"{nodes_page}?nodes.sort=-1")
    assert shown(browser)[:2] == [f"z{MARKUP}", "n298"]
    assert browser.get_log("browser") == []
