"""The code in the manual runs, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import manual

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", list(filter(manual.blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_runs_and_prints_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block, printed in zip(manual.blocks(page), manual.run(page), strict=True):
        if block[2] is not None:
            (words, numbers), shown = map(manual.words_and_numbers, (printed, block[2]))
            assert words == shown[0]
            # Another machine may round otherwise, and a search then pick a neighbouring strength.
            assert numbers == pytest.approx(shown[1], rel=0.02, abs=0.02)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_local_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_importing_loads_no_plotting_command_line_or_cluster_library():
    heavy = "{'matplotlib', 'click', 'rich', 'jinja2', 'dask'}"
    code = (
        # scikit-learn loads Rich itself, wherever that is installed.
        "import sys, sklearn.model_selection; before = set(sys.modules); import polytask; "
        f"assert not {heavy} & (set(sys.modules) - before); polytask.plot"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
