"""Settings for `make docs`."""

from typing import Any

from pygments.lexers.special import TextLexer

project = html_title = "polytask"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
templates_path = exclude_patterns = ["_templates"]
myst_heading_anchors = 3

# The docstrings are written for `help`, where one backtick marks code.
default_role = "literal"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
napoleon_google_docstring = False
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]


def is_hidden(app: Any, what: str, name: str, member: Any, skip: bool, options: Any) -> bool:
    """Fields are in their class's docstring, and scikit-learn documents its own methods."""
    function = getattr(member, "fget", member)
    module = getattr(function, "__module__", None) or ""
    return skip or not (callable(function) and module.startswith("polytask"))


def setup(app: Any) -> None:
    app.add_lexer("output", TextLexer)
    app.connect("autodoc-skip-member", is_hidden)
