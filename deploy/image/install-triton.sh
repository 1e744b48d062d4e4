#!/bin/sh
# Usage: install-triton.sh SOURCE PREFIX [PACKAGE...]
# PYTHON is 3.11 or 3.12.
# NVIDIA's Triton server from their wheel, in PREFIX/triton, and the packages that the models need.
set -eu
source=$1 prefix=$2
shift 2
"${PYTHON:-python3}" -m venv --clear "$prefix"
# The pins are for a later Python, and these have left the backend's behind.
grep -Ev '^(numpy|scipy|networkx)==' "$source/constraints.txt" >"$prefix/constraints.txt"
"$prefix/bin/pip" install --no-cache-dir --constraint "$prefix/constraints.txt" \
  --requirement "$source/model_repo/requirements.txt" "$@"
"$prefix/bin/pip" install --no-cache-dir --no-deps nvidia-pytriton==0.7.0
version=$("$prefix/bin/python" -c 'import sysconfig; print(sysconfig.get_python_version())')
ln -s "lib/python$version/site-packages/pytriton/tritonserver" "$prefix/triton"
install -m 755 "$prefix/triton/python_backend_stubs/$version/triton_python_backend_stub" \
  "$prefix/triton/backends/python/"
