#!/usr/bin/env bash
# package.sh DEP-INFO: fails if the build read a file that `cargo package` leaves out.
#
# DEP-INFO is the list of sources that Cargo writes beside the binary, such as target/debug/muster.d.
set -euo pipefail

read -ra sources <"$1"
cd "$(dirname "$0")/../.."
packaged=$(cargo package --package muster --list --allow-dirty --locked --quiet)
needed=$(realpath --relative-to=. Cargo.lock "${sources[@]:1}")
if grep -vxFf <(echo "$packaged") <<<"$needed"; then
  echo "error: the build reads the files above; add them to \`include\` in Cargo.toml, and to .dockerignore" >&2
  exit 1
fi
