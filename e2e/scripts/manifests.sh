#!/usr/bin/env bash
# manifests.sh MUSTER DIR: writes the generated files of the chart, and config/, below DIR.
#
# config/ is rendered from the chart in this checkout, so that in any other DIR both can be
# compared with what is committed.
set -euo pipefail

muster=$1 out=$2
scripts=$(dirname "$0")
helm=$("$scripts/programs.sh" helm)
helm=${helm#*=}

files=$out/charts/muster/files
rm -rf "$files/crds"
"$muster" crds --output-dir "$files/crds"
"$muster" webhooks --service=muster-system/muster >"$files/webhooks.yaml"
"$muster" webhooks --service=muster-system/muster --coscheduling >"$files/webhooks-coscheduling.yaml"
cp "$scripts/../../src/api/described/shipped.yaml" "$files/kinds.yaml"

# render DIR TEMPLATE [VALUES]
render() {
  mkdir -p "$out/$1"
  {
    echo "# Generated from charts/muster by \`make manifests\`."
    "$helm" template muster "$scripts/../../charts/muster" --namespace muster-system --kube-version 1.34.0 \
      --show-only "templates/$2.yaml" "${@:3}" | awk 'NF && !/^# Source:/'
  } >"$out/$1/$2.yaml"
}

for template in certificate operator rbac tenant-roles webhooks; do
  render config "$template"
done
for template in operator rbac-coscheduling webhooks; do
  render config/coscheduling "$template" --set coscheduling=true
done
