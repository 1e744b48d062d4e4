#!/bin/sh
# Usage: install-worker.sh SOURCE PREFIX. RDVI and what it needs, without torch, in a new environment.
set -eu
"${PYTHON:-python3}" -m venv --clear "$2"
"$2/bin/pip" install --no-cache-dir --constraint "$1/constraints.txt" "$1"
