"""How long the pages of `plimsoll ui` take to open in Chromium, with 20,000 workloads.

python benchmarks/web_scale.py [--nodes 5000]

A stand-in for the API server has four workloads for each node, each with eight days of history. It needs
chromium and chromedriver on the PATH. "Open" is when the page has loaded and its tables can be used.
A workload's charts are drawn after that.
"""

import argparse
import re
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, build_opener

from extender_scale import start_feed
from selenium.webdriver import Chrome

from plimsoll_sandbox.processes import Processes, wait_for

sys.path.append(str(Path(__file__).parents[1]))
from e2e.web.conftest import open_browser, serving

REPEATS = 5
_LOOPBACK = build_opener(ProxyHandler({}))
_TIMES = "return performance.getEntriesByType('navigation').map((n) => [n.responseEnd, n.loadEventStart])[0]"
_DRAWN = "return performance.getEntriesByName('chart drawn')[0]?.startTime"


def first_page(address: str) -> str | None:
    with _LOOPBACK.open(address, timeout=600) as reply:
        return reply.read().decode() if reply.status == 200 else None


def measure(address: str, browser: Chrome) -> None:
    began = time.perf_counter()
    page = wait_for("the first load", lambda: first_page(address), timeout_s=1800)
    workloads = re.search(r"[0-9,]+ workloads", page)[0]
    print(f"The first load of {workloads} took {time.perf_counter() - began:.0f} s.")
    pages = {"Cluster": ["index.html"] * REPEATS, "Nodes": ["nodes.html"] * REPEATS}
    for name, folder in (("Team", "teams"), ("Workload", "workloads")):  # another one each time
        pages[name] = re.findall(rf'href="({folder}/[^"]+)"', page)[:REPEATS]
    print("| Page | Served, ms | Open, ms | Open at the slowest, ms |\n|---|---|---|---|")
    drawn = []
    for name, paths in pages.items():
        times = []
        for path in paths:
            browser.get(address + path)
            times.append(browser.execute_script(_TIMES))
            if name == "Workload":
                drawn.append(wait_for("a chart", lambda: browser.execute_script(_DRAWN)))
        served, opened = zip(*times, strict=True)
        print(f"| {name} | {median(served):.0f} | {median(opened):.0f} | {max(opened):.0f} |")
    print(f"The first chart is drawn after {median(drawn):.0f} ms, and {max(drawn):.0f} at the slowest.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000, help="each has 30 pods")
    nodes = parser.parse_args().nodes
    with tempfile.TemporaryDirectory() as name, closing(Processes(folder := Path(name))) as processes:
        start_feed(processes, folder, nodes, "sizing_feed.py")
        with (
            open_browser(folder / "browser") as browser,
            serving(folder / "kubeconfig", "--core-price=0.035") as address,
        ):
            measure(address, browser)


if __name__ == "__main__":
    main()
