"""Sphinx settings for the API reference; `make docs` builds it."""

import torch_stden

project = "torch_stden"
release = torch_stden.__version__
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx.ext.viewcode"]
html_theme = "furo"
html_show_copyright = False
default_role = "py:obj"
add_module_names = False
toc_object_entries_show_parents = "hide"
maximum_signature_line_length = 90
autodoc_default_options = {"members": True, "member-order": "bysource", "show-inheritance": True}
autodoc_inherit_docstrings = False
napoleon_custom_sections = ["Shapes"]
napoleon_use_ivar = True

# autodoc does not see names that load on first use.
for module in (torch_stden, torch_stden.io, torch_stden.training):
    vars(module).update({name: getattr(module, name) for name in module.__all__})


def skip_tuple_fields(app, what, name, member, skip, options):
    """Their class describes them; their own docstrings only give a number."""
    return (member.__doc__ or "").startswith("Alias for field number") or None


def setup(app):
    app.connect("autodoc-skip-member", skip_tuple_fields)
