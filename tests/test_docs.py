"""The code in the manual runs, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = {
    page: re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)
    for page in PAGES
}


@pytest.mark.parametrize("page", [page for page in PAGES if CODE[page]], ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__main__"}
    for block in CODE[page]:
        exec(compile(block, page.name, "exec"), namespace)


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
