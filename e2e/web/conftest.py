import contextlib
import os
import re
import shutil
import subprocess

import pytest
from selenium import webdriver

from e2e.demo.test_commands import PLIMSOLL, started
from plimsoll_sandbox.processes import wait_for

# Without the later ones, Chromium calls its maker's servers.
FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def open_browser(profile):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


@contextlib.contextmanager
def serving(kubeconfig, *flags):
    """Yields the address of `plimsoll ui`."""
    command = [*PLIMSOLL, "ui", "--port=0", f"--kubeconfig={kubeconfig}", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("it needs chromium and chromedriver on the PATH, which `make node-packages` installs")
    with open_browser(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture(scope="module")
def kubeconfig(browser, tmp_path_factory, kubernetes_version):
    if kubernetes_version < "1.33":
        pytest.skip("in-place resizes came with Kubernetes 1.33")
    folder = tmp_path_factory.mktemp("history")
    with started("sandbox", "up", "--dir", folder, "--history", f"--kubernetes={kubernetes_version}") as up:
        path = folder / "kubeconfig"
        wait_for("the sandbox", lambda: path.exists() or up.poll() is not None, timeout_s=600)
        assert up.poll() is None, up.stderr.read()
        yield path
