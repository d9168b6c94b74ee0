#!/bin/sh
# Usage: install_trained.sh BIN [PIP_OPTION...]
# Installs gapless beside BIN/pip, compiled with GCC's profile of a temporary exchange under load on loopback.
set -eu
bin=$1
shift

# Without optimisation, the compiler has no use for a profile.
[ "${MYPYC_OPT_LEVEL:-}" != 0 ] || exec "$bin/pip" install --quiet --no-deps --force-reinstall "$@" .

find build -name '*.gcda' -delete 2>/dev/null || true
MYPYC_PROFILE=generate "$bin/pip" install --quiet --no-deps --force-reinstall "$@" .
"$bin/python" tools/train.py
find build -name '*.gcda' | grep -q . || { echo "the training left no profile; is the compiler GCC?" >&2; exit 1; }
MYPYC_PROFILE=use "$bin/pip" install --quiet --no-deps --force-reinstall "$@" .
