"""Builds the node image, with the control plane's images inside it, and a base for Plimsoll's."""

import subprocess
import sys
import tempfile
from pathlib import Path

from e2e.clusters.cluster import run
from e2e.clusters.kind import PACKAGED_BASE_IMAGE, packaged_node_image
from e2e.clusters.packaged.downloads import digest, root
from plimsoll_sandbox.binaries import checked_version, program

_RECIPES = Path(__file__).with_name("recipes")


def build_images(version, *, wheels_url):
    programs, release = program("kubeadm", version).parent, checked_version(version)
    recipes = [(path.name, path.read_bytes()) for path in sorted(_RECIPES.rglob("*")) if path.is_file()]
    inputs = digest(recipes, Path(__file__).read_bytes(), root("node"), root("pod"), release, wheels_url)
    if run("docker", "images", "--quiet", f"--filter=label=inputs={inputs}"):
        return
    print("Building the node image ...", file=sys.stderr)
    for name in ("node", "pod"):
        with subprocess.Popen(["tar", "-c", "-C", root(name), "."], stdout=subprocess.PIPE) as tar:
            run("docker", "import", "-", f"localhost/{name}-root", stdin=tar.stdout)

    def build(target, name, *options):
        context = f"--build-context=programs={programs}"
        run("docker", "build", f"--target={target}", f"--tag={name}", context, *options, _RECIPES)

    build("python", PACKAGED_BASE_IMAGE, f"--build-arg=WHEELS_URL={wheels_url}")
    # They take the names that kubeadm and the chart ask for, so that the defaults are what gets tested.
    listed = run(programs / "kubeadm", "config", "images", "list", f"--kubernetes-version={release}").split()
    images = {image.rpartition("/")[2].partition(":")[0]: image for image in listed if "coredns" not in image}
    for name, image in images.items():
        build("server" if name.startswith("kube-") else name, image, f"--build-arg=PROGRAM={name}")
    with tempfile.TemporaryDirectory() as folder:
        run("docker", "save", f"--output={folder}/images.tar", *images.values())
        options = (f"--build-context=preloaded={folder}", f"--build-arg=PAUSE_IMAGE={images['pause']}")
        build("node", packaged_node_image(version), *options, f"--label=inputs={inputs}")
