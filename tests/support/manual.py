"""Runs the Python in a page of the manual.

A block of `output` holds what the block of Python before it prints. To bring those blocks and the
figures of some pages up to date:

    cd tests && python -m support.manual ../docs/tutorial-*.md
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt

BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```output\n(.*?)^```\n)?", re.S | re.M)
NUMBER = re.compile(r"(-?\d+\.?\d*)")


def blocks(page):
    return list(BLOCK.finditer(page.read_text(encoding="utf-8")))


def run(page):
    """What each block prints. Files go to the present folder."""
    matplotlib.use("agg")
    namespace, printed = {"__name__": "__main__"}, []
    for block in blocks(page):
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            exec(compile(block[1], page.name, "exec"), namespace)
        printed.append(re.sub(r" +\n", "\n", stream.getvalue()))
    plt.close("all")
    return printed


def words_and_numbers(text):
    parts = NUMBER.split(text)
    return " ".join(parts[::2]).split(), [float(part) for part in parts[1::2]]


def refresh(page):
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for block, printed in reversed(list(zip(blocks(page), run(page), strict=True))):
            if block[2] is not None:
                text = text[: block.start(2)] + printed + text[block.end(2) :]
        for figure in Path().glob("*.png"):
            if f"images/{figure}" in text:
                shutil.copy(figure, page.parent / "images")
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        refresh(Path(name).resolve())
