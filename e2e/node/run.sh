#!/usr/bin/env bash
# Builds the image, finds a cluster with a real kubelet, and runs story.sh on it.
#
#   run.sh                  on a throwaway cluster from real-node.sh; KUBECONFIG is ignored
#   run.sh kind-NAME        on that kind cluster, by its context in KUBECONFIG
#   run.sh CONTEXT IMAGE    on that context's cluster, with an image (REPOSITORY:TAG) that it can pull
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly context=${1:-} image=${2:-localhost/muster:test}
readonly node=$PWD/e2e/node/real-node.sh

# A directory of links, since each program's own directory may hold other versions of the rest.
work=$(mktemp -d -t muster-node.XXXXXX)
trap 'rm -rf "$work"' EXIT
mkdir "$work/bin"
programs=$(e2e/scripts/programs.sh && e2e/scripts/programs.sh helm)
[[ -n $context ]] || programs+=$'\n'$(e2e/scripts/programs.sh coredns)
while IFS='=' read -r name path; do
  ln -s "$path" "$work/bin/$name"
  # For kubelet and kube-proxy.
  if [[ $name == kube-apiserver ]]; then PATH=${path%/*}:$PATH; fi
done <<<"$programs"
PATH=$work/bin:$PATH

if [[ -n $context ]]; then
  if [[ -z ${2:-} ]]; then
    [[ $context == kind-* ]] || { echo "error: $context is no kind cluster, so set IMAGE too" >&2 && exit 2; }
    docker build --tag "$image" .
    kind load docker-image --name "${context#kind-}" "$image"
  fi
  e2e/node/story.sh "$context" "$image" busybox:1.37
  exit
fi

finish() {
  local status=$?
  "$node" down "$work"
  if ((status == 0)); then rm -rf "$work"; else echo "The cluster's logs are in $work/logs" >&2; fi
}
trap finish EXIT
"$node" up "$work"

# Inside the cluster, /var/lib is its own, so buildah leaves nothing on the host.
buildah() {
  "$node" run "$work" -- buildah "$@"
}

# Nothing can be pulled here, so the host's toolchain is mounted into an empty builder image. The
# overlay lets Cargo reuse the dependencies that are built already, and leaves them as they are.
target=$(realpath "${CARGO_TARGET_DIR:-target}") crates=${CARGO_HOME:-$HOME/.cargo} rust=$(rustc --print sysroot)
mkdir -p "$work"/builder/root/tmp "$work/no-cni"
for name in bin lib lib64 sbin; do ln -s "usr/$name" "$work/builder/root/$name"; done
cat >"$work/builder/Dockerfile" <<EOF
FROM scratch
COPY root /
ENV PATH=$rust/bin:/usr/bin CARGO_HOME=$crates CARGO_TARGET_DIR=$target CARGO_NET_OFFLINE=true
EOF
build=(bud --network host --pull-never --cni-config-dir "$work/no-cni")
buildah "${build[@]}" --quiet --tag localhost/builder:local "$work/builder" >/dev/null
buildah "${build[@]}" --build-arg BUILDER=localhost/builder:local --build-arg PROFILE=dev \
  -v /usr:/usr:ro -v /etc/alternatives:/etc/alternatives:ro -v "$rust:$rust:ro" \
  -v "$crates:$crates:O" -v "$target:$target:O" --tag "$image" .
buildah push --quiet "$image" "docker-archive:$work/muster.tar:$image"
"$node" import "$work" "$work/muster.tar"

"$node" run "$work" -- e2e/node/story.sh real-node "$image" localhost/busybox:local
