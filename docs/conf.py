"""Settings for `make docs`."""

import re
from typing import Any

from docutils import nodes
from pygments.lexers.special import TextLexer

project = html_title = "polytask"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
html_static_path, html_css_files = ["_static"], ["manual.css"]
templates_path = exclude_patterns = ["_templates"]
myst_heading_anchors = 3
# Dashes only: curly quotes would spoil a value such as "auto" for copying.
smartquotes_action = "D"

# The docstrings are written for `help`, where one backtick marks code.
default_role = "literal"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
napoleon_google_docstring = False
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]

# An index follows a symbol or a lone letter, as in w_t, Θ^v, α_max and Σ_{s<t}. A name such as
# n_components or X_test has none.
INDEX = re.compile(
    r"(\^|(?<![A-Za-z]{2})(?<!_)_|(?<=\bmax)_)"
    r"(\{[^}]+\}|\([^()]+\)|(?:max|edges|row|col|[A-Za-z]{1,2}'?|\d)(?![A-Za-z])|[*∞])"
)


def is_hidden(app: Any, what: str, name: str, member: Any, skip: bool, options: Any) -> bool:
    """Fields are in their class's docstring, and scikit-learn documents its own methods."""
    function = getattr(member, "fget", member)
    module = getattr(function, "__module__", None) or ""
    return skip or not (callable(function) and module.startswith("polytask"))


def set_indices(app: Any, page: nodes.document) -> None:
    """Formulas are plain text, so that they read in `help` too. Here their indices are set."""
    for text in list(page.findall(nodes.Text)):
        parent, (start, *rest) = text.parent, INDEX.split(text.astext())
        is_code = isinstance(parent, nodes.literal) or parent.get("language", "none") != "none"
        if is_code or not rest:
            continue
        parts: list[nodes.Node] = [nodes.Text(start)]
        for mark, index, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            kind = nodes.subscript if mark == "_" else nodes.superscript
            parts += [kind(text=index.strip("{}")), nodes.Text(after)]
        parent.replace(text, parts)


def setup(app: Any) -> None:
    app.add_lexer("output", TextLexer)
    app.connect("autodoc-skip-member", is_hidden)
    app.connect("doctree-read", set_indices)
