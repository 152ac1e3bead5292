"""The code in the manual runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from support import manual
from support.cluster import forked_workers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", list(filter(manual.blocks, PAGES)), ids=lambda page: page.name)
def test_the_code_runs_and_prints_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with forked_workers():
        outputs = manual.run(page)
    for block, printed in zip(manual.blocks(page), outputs, strict=True):
        if block[2] is not None:
            (words, numbers), shown = map(manual.words_and_numbers, (printed, block[2]))
            assert words == shown[0]
            # Another machine may round otherwise, and a search then pick a neighbouring strength.
            assert numbers == pytest.approx(shown[1], rel=0.02, abs=0.02)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_local_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
