"""Settings of the manual. It builds without a network."""

from docutils.nodes import Element
from sphinx.application import Sphinx

import sklearn_rpca

project = "sklearn_rpca"
release = sklearn_rpca.__version__
copyright = "the sklearn_rpca developers"
extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.mathjax",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
html_theme = "furo"
html_title = project

autodoc_typehints = "none"
templates_path = ["_templates"]
# These inherited methods are described in scikit-learn's own manual.
inherited = ["get_metadata_routing", "set_output", "set_callbacks"]
inherited += [f"set_{name}_request" for name in ("fit", "partial_fit", "score")]
autodoc_default_options = {"exclude-members": ", ".join(inherited)}
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "capture_repr": (),
}


def unlinked(
    app: Sphinx, environment: object, reference: Element, text: Element
) -> Element | None:
    """Show as plain text a link that an inherited docstring makes to scikit-learn."""
    return text if "docstring of sklearn." in str(reference.source) else None


def setup(app: Sphinx) -> None:
    """Register the handler with Sphinx."""
    app.connect("missing-reference", unlinked)
