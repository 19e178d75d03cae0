#!/bin/sh
# Make sure that the tests have R, its packages and a browser: from the PATH, else from Debian.
set -eu

# Each R package, and the Debian package that has it.
PACKAGES="limma:r-bioc-limma statmod:r-cran-statmod glmnet:r-cran-glmnet sva:r-bioc-sva impute:r-bioc-impute
SummarizedExperiment:r-bioc-summarizedexperiment bsseq:r-bioc-bsseq BiocManager:r-cran-biocmanager
BiocVersion:r-bioc-biocversion org.Hs.eg.db:r-bioc-org.hs.eg.db GO.db:r-bioc-go.db
survival:r-cran-survival MASS:r-cran-mass sandwich:r-cran-sandwich metafor:r-cran-metafor"

missing="" debian=""
for entry in $PACKAGES; do
    name=${entry%:*}
    if ! Rscript -e 'quit(status = !nzchar(system.file(package = commandArgs(TRUE))))' "$name" 2>/dev/null; then
        missing="$missing${missing:+, }\"$name\""
        debian="$debian ${entry#*:}"
    fi
done

r=$(command -v R || true)
case "$r" in
    "" | /usr/bin/R | /bin/R) from_debian=$(command -v apt-get || true) ;;
    *) from_debian="" ;;
esac
# rpy2 needs R's headers and the libraries that R links to.
if [ -n "$from_debian" ] && ! dpkg -s r-base-dev >/dev/null 2>&1; then
    debian="r-base-dev$debian"
fi
# Without a browser the test of the report skips.
if [ -n "$from_debian" ] && ! command -v chromium >/dev/null && ! command -v google-chrome >/dev/null; then
    debian="$debian chromium"
fi
[ -n "$debian" ] || exit 0

if [ -z "$from_debian" ]; then
    [ -n "$r" ] || echo "The tests need R 4.2 or later. Install it from https://cran.r-project.org." >&2
    echo "The tests need R packages. In R, run:" >&2
    echo "  install.packages(\"BiocManager\"); BiocManager::install(c($missing))" >&2
    exit 1
fi

sudo=""
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing from Debian: $debian"
# shellcheck disable=SC2086
if ! { $sudo apt-get update -qq &&
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $debian >/dev/null; }; then
    echo "As root, run: apt-get install $debian" >&2
    exit 1
fi
