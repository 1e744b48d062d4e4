#!/bin/sh
# Usage: prepare-models.sh BUNDLES PREFIX, with `rdvi` on the PATH.
# Each folder in BUNDLES replaces the shipped bundle of its language.
set -eu
bundles=$1 prefix=$2
set --
for manifest in "$bundles"/*/manifest.json; do
  if [ -f "$manifest" ]; then set -- "$@" --model "${manifest%/*}"; fi
done
RDVI_CACHE="$prefix/cache" rdvi prepare "$@"
rdvi export "$prefix/repository" "$@"
# The image's RDVI_MODEL points here, so that workers retrieve as these bundles were trained to.
cp -r "$prefix/repository/detector/1/bundles" "$prefix/bundles"
mkdir -p "$prefix/cache/live-wiki"
chmod -R a+rX "$prefix"
