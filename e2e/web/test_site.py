"""`plimsoll ui` in a real browser, on one `sandbox up --history`."""

import subprocess

import pytest
import yaml
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from e2e.demo.test_commands import PLIMSOLL
from e2e.web.conftest import serving
from plimsoll_sandbox.api import Api
from plimsoll_sandbox.processes import wait_for

PRICES = ("--core-price=0.035", "--gib-price=0.004")
TEAMS = ["analytics", "finance", "research", "search", "shop"]
CART = "workloads/shop/deployment-cart.html"


@pytest.fixture(scope="module")
def site(kubeconfig, browser):
    with serving(kubeconfig, *PRICES) as address:
        shown(browser, address, "Label the namespace")
        yield address


@pytest.fixture(autouse=True)
def no_page_has_an_error(browser):
    browser.set_window_size(1280, 900)
    yield
    assert browser.get_log("browser") == []


def text(browser):
    return browser.execute_script("return document.querySelector('main').innerText")


def shown(browser, address, words):
    def has_them():
        try:
            browser.get(address)
            return words in text(browser)
        except WebDriverException:  # the page that shows progress has reloaded itself
            return False

    wait_for(f"{words!r} on {address}", has_them, timeout_s=180, every_s=2)


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def column(browser, table, selector="th a"):
    cells = browser.find_elements(By.CSS_SELECTOR, f"[data-table={table}] tbody tr:not([hidden]) {selector}")
    return [cell.text for cell in cells]


def lines_drawn(browser):
    """The names in the legends, once every chart is drawn."""
    undrawn = "return document.querySelectorAll('.chart:not(.js-plotly-plot)').length"
    wait_for("the charts", lambda: not browser.execute_script(undrawn), timeout_s=120)
    return {each.text for each in browser.find_elements(By.CSS_SELECTOR, ".legendtext")}


def plimsoll(kubeconfig, *arguments):
    result = subprocess.run(
        [*PLIMSOLL, *arguments, f"--kubeconfig={kubeconfig}"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_reader_finds_the_team_that_wastes_most_and_why(browser, site):
    browser.get(site)
    assert "a month" in find(browser, ".tile.saved").text and "only when nodes go" in text(browser)
    assert column(browser, "next", ".tag")[0] == "NotLabelled"
    assert column(browser, "teams")[0] == "analytics"
    browser.find_element(By.LINK_TEXT, "analytics").click()
    assert column(browser, "workloads") == ["dashboards", "warehouse"]
    assert column(browser, "workloads", ".tag") == ["NotLabelled", "Guaranteed"]
    assert column(browser, "quota", "td")[0] == "36"


def test_a_workload_has_its_week_and_a_floor_that_the_cluster_accepts(browser, site, kubeconfig):
    browser.get(site + CART)
    assert {"Mean use", "Written request", "Actual request", "Forecast"} <= lines_drawn(browser)
    hours = "return document.querySelector('.chart').data[1].y.filter((cores) => cores > 0).length"
    assert browser.execute_script(hours) > 160
    find(browser, "[data-copies=floor]").click()
    api = Api(kubeconfig)
    policy = api.create(yaml.safe_load(browser.execute_script("return getSelection().toString()")))
    path = api.path_of(policy)
    wait_for("its status", lambda: api.get(path).get("status", {}).get("matched"), timeout_s=120)
    assert api.get(path)["status"]["workloads"] == ["Deployment/cart"]
    api.delete(path)


def test_the_nodes_and_the_pool_are_those_of_the_cluster(browser, site):
    browser.get(site + "nodes.html")
    assert all(name.startswith("node-") for name in column(browser, "nodes", "th")) and "% used" in text(
        browser
    )
    browser.find_element(By.LINK_TEXT, "Pools").click()
    browser.find_element(By.LINK_TEXT, "general").click()
    assert column(browser, "groups-1", "th") == ["data", "product"]
    assert sorted(column(browser, "teams-1")) == TEAMS
    assert column(browser, "waiting") == ["research"]


def test_tables_sort_and_filter_by_keyboard_and_the_address_keeps_the_view(browser, site):
    browser.get(site)
    find(browser, "body").send_keys(Keys.TAB)
    assert browser.switch_to.active_element.text == "Skip to the content"
    find(browser, "[data-table=teams] input").send_keys("ea", Keys.TAB, Keys.TAB)
    assert sorted(column(browser, "teams")) == ["research", "search"]
    browser.switch_to.active_element.send_keys(Keys.ENTER, Keys.ENTER)
    assert column(browser, "teams") == ["search", "research"]
    address = browser.current_url
    browser.get(site + "nodes.html")
    browser.get(address)
    assert column(browser, "teams") == ["search", "research"]
    find(browser, "[data-table=workloads] th:nth-child(2) button").click()
    assert column(browser, "workloads")[0] == "trainer"  # 10 pods come before 6


@pytest.mark.parametrize("page", ["", "teams/shop.html", CART, "nodes.html", "pools/general.html"])
def test_a_narrow_window_needs_no_scrolling_sideways(browser, site, page):
    size = {"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get(site + page)
    lines_drawn(browser)
    width = browser.execute_script("return document.documentElement.scrollWidth")
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert width <= 360


def test_a_static_copy_works_from_its_files(browser, kubeconfig, tmp_path):
    plimsoll(kubeconfig, "ui", f"--out={tmp_path}", *PRICES)
    browser.get((tmp_path / "index.html").as_uri())
    find(browser, "[data-table=workloads] input").send_keys("cart")
    assert column(browser, "workloads") == ["cart"]
    browser.find_element(By.LINK_TEXT, "cart").click()
    assert "Mean use" in lines_drawn(browser)


def test_someone_who_may_view_one_namespace_sees_that_one_and_a_note(browser, kubeconfig, tmp_path):
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": "ana", "namespace": "shop"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "User", "name": "ana"}],
    }
    Api(kubeconfig).create(binding)
    config = yaml.safe_load(kubeconfig.read_text())
    config["users"][0]["user"]["as"], config["contexts"][0]["context"]["namespace"] = "ana", "shop"
    (tmp_path / "ana").write_text(yaml.safe_dump(config))
    with serving(tmp_path / "ana") as address:
        shown(browser, address, "your rights do not let you list the whole cluster")
        assert column(browser, "teams") == ["shop"] and "analytics" not in browser.page_source
        shown(browser, address + "teams/shop.html", "QuotaRequest compute")
        shown(browser, address + "nodes.html", "The nodes are not shown")
        browser.get(address + CART)
        assert "Mean use" in lines_drawn(browser)
    browser.get_log("browser")  # a page is refused until the binding holds


def test_a_pause_is_shown_and_its_reason_stays_text(browser, site, kubeconfig):
    reason = "<img src=x> `<b>`"
    plimsoll(kubeconfig, "pause", "-n", "research", f"--reason={reason}")
    shown(browser, site, reason)
    assert not browser.find_elements(By.TAG_NAME, "img")
    plimsoll(kubeconfig, "resume", "-n", "research")
