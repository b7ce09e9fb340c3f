import os
import shutil
from importlib.metadata import metadata
from pathlib import Path

DOCS = Path(__file__).parent

project = html_title = "sc-wrench"
author = copyright = metadata(project)["Author"]
version = release = metadata(project)["Version"]

# scverse-doc's own theme downloads a list of packages, so only its offline parts are used.
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.intersphinx",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_copybutton",
    "scverse_doc.math_core",
    "scverse_doc.napoleon",
    "scverse_doc.typed_fields",
]
templates_path = ["_templates"]
exclude_patterns = ["_build"]

default_role = "literal"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
napoleon_google_docstring = False
napoleon_use_ivar = True
strip_signature_backslash = True  # keeps the trailing underscore of `coef_`
myst_enable_extensions = ["amsmath", "colon_fence", "deflist", "dollarmath"]
myst_heading_anchors = 3
myst_url_schemes = {"http": None, "https": None, "doi": "https://doi.org/{{path}}"}

# Sphinx reads only below its own folder.
shutil.rmtree(DOCS / "tutorials", ignore_errors=True)
shutil.copytree(DOCS.parent / "tutorials", DOCS / "tutorials", ignore=shutil.ignore_patterns("*.py", ".*"))
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_show_tb = True
nb_execution_timeout = 600
nb_merge_streams = True
nb_output_stderr = "remove"

# Links to other manuals need the network, which only the hosted build is sure to have.
if os.environ.get("READTHEDOCS"):
    intersphinx_mapping = {
        "anndata": ("https://anndata.readthedocs.io/en/stable/", None),
        "matplotlib": ("https://matplotlib.org/stable/", None),
        "numpy": ("https://numpy.org/doc/stable/", None),
        "pandas": ("https://pandas.pydata.org/docs/", None),
        "python": ("https://docs.python.org/3/", None),
        "scanpy": ("https://scanpy.readthedocs.io/en/stable/", None),
        "sklearn": ("https://scikit-learn.org/stable/", None),
    }

html_theme = "sphinx_book_theme"
html_theme_options = {"navbar_persistent": []}
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_math_renderer = "mathcore"
copybutton_exclude = ".linenos, .gp, .go"
