"""Where the R files lie."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# The wheel has them inside the package, and a checkout at its top.
FOLDER = _PACKAGE / "rscripts" if (_PACKAGE / "rscripts").is_dir() else _PACKAGE.parents[1] / "rscripts"
