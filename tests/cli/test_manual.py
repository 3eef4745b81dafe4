import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_reference_is_what_its_sources_give():
    pages = runpy.run_path(ROOT / "docs/reference/generate.py")["pages"]()
    outdated = [page.name for page, text in pages.items() if page.read_text() != text]
    assert not outdated, "run python docs/reference/generate.py"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_within_the_manual_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_command_starts_without_the_heavy_libraries():
    script = "import sys, plimsoll_cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "typer" in loaded.split()
    assert not {"numpy", "pyarrow", "torch", "kubernetes", "kopf", "fastapi"} & set(loaded.split())
