"""`plimsoll demo` as users get it: from a wheel, without torch, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from e2e.demo.leftovers import processes_naming
from plimsoll_kube.objects.quantities import parse_quantity

CHECKOUT = Path(__file__).parents[2]
pytestmark = pytest.mark.timeout(2400)  # beside the other suites, the demo gets a small share of two cores


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_wheel(source, folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


def checksums(wheel):
    with ZipFile(wheel) as archive:
        return {entry.filename: entry.CRC for entry in archive.infolist()}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_wheel(CHECKOUT, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def install(wheel):
    folder = wheel.parent
    venv, scratch = folder / "venv", folder / "tmp"
    scratch.mkdir()
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin" / "python"]
    run(*pip, "install", "--no-compile", "--constraint", CHECKOUT / "constraints.txt", wheel)
    environment = os.environ | {"TMPDIR": str(scratch), "COLUMNS": "200"}
    # Pods race to the schedulers. On this stretch the gap between them is many times that noise.
    output = run(venv / "bin" / "plimsoll", "demo", "--seed=5", cwd=folder, env=environment)
    training = subprocess.run(
        [venv / "bin" / "plimsoll", "train", "quota", folder, "--out=model"],
        capture_output=True,
        text=True,
        cwd=folder,
    )
    shutil.rmtree(venv)
    return {"output": output, "scratch": scratch, "training": training}


@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="this copy of the source is not a git checkout")
def test_a_git_url_gives_the_same_files_as_the_wheel(wheel, tmp_path):
    if run("git", "-C", CHECKOUT, "status", "--porcelain"):
        pytest.skip("the checkout has changes that are not committed")
    assert checksums(build_wheel(f"git+{CHECKOUT.as_uri()}", tmp_path)) == checksums(wheel)


def test_sizing_halves_the_nodes_and_none_turns_hot(install):
    output = install["output"]
    before, after = map(int, re.search(r"Nodes: (\d+) before, (\d+) now", output).groups())
    assert after <= before / 2, output
    assert "with 0 container restarts" in output
    assert "No node turned hot" in output


def test_a_surge_brings_the_nodes_back(install):
    output = install["output"]
    before, after = map(int, re.search(r"came back: (\d+) before the surge, (\d+) now", output).groups())
    assert after >= before + 2, output
    assert int(re.search(r"by (\d+) cores at most", output)[1]) > 0, output


def test_the_irl_policy_puts_fewer_pods_on_hot_nodes(install):
    hot = re.search(r"on hot nodes: stock scheduler ([\d.]+)%, Plimsoll ([\d.]+)%", install["output"])
    assert float(hot[2]) < float(hot[1]), install["output"]
    decisions = re.search(r"(\d+) by the IRL policy, (\d+) by its LPV", install["output"])
    assert int(decisions[1]) > 3 * int(decisions[2]), install["output"]


def test_masp_grants_are_enforced_by_the_api_server(install):
    output = install["output"]
    assert re.search(r"search +8 +8 +Granted", output), output
    assert re.search(r"batch +200 +\S+ +PartiallyGranted", output), output
    assert "The deciding policy is MASP" in output
    assert 'pods "one-more" is forbidden: exceeded quota' in output
    assert "The refused pod is now Running" in output
    assert 'pods "too-large" is forbidden: exceeded quota' in output


def test_a_team_with_pods_to_run_borrows_the_idle_cores(install):
    rows = re.findall(r"batch +200 +(\S+) +\S+ +\S+ +(\S+) +(\S+)", install["output"])
    granted, enforced, lent = map(parse_quantity, rows[-1])
    assert enforced == granted + lent, install["output"]
    assert lent >= 8
    assert re.search(r"All \d+ pods run. A loan", install["output"])


def test_the_demo_leaves_nothing_behind(install):
    assert not processes_naming(install["scratch"])
    assert not list(install["scratch"].iterdir())


def test_training_without_its_extra_says_what_to_install(install):
    assert install["training"].returncode == 1
    assert "[train]" in install["training"].stderr
    assert "Traceback" not in install["training"].stderr
