#!/usr/bin/env bash
# Prints NAME=PATH for each program of the local control plane, installing what is missing.
# `programs.sh helm` and `programs.sh coredns` do so for those instead.
#
# Each comes from KUBEBUILDER_ASSETS, else PATH, else a cache. The cache is filled from
# conda-forge if micromamba or conda is there, else from the official releases.
# MUSTER_KUBERNETES_URL, MUSTER_ETCD_URL, MUSTER_HELM_URL and MUSTER_COREDNS_URL name mirrors of those releases.
# MUSTER_KUBERNETES_VERSION names the release that the cache is filled with.
set -euo pipefail

readonly kubernetes_version=${MUSTER_KUBERNETES_VERSION:-1.34.3}
readonly etcd_release=v3.6.5
readonly helm_version=4.2.0
readonly coredns_version=1.8.4
readonly kubernetes_url=${MUSTER_KUBERNETES_URL:-https://dl.k8s.io/release}
readonly etcd_url=${MUSTER_ETCD_URL:-https://github.com/etcd-io/etcd/releases/download}
readonly helm_url=${MUSTER_HELM_URL:-https://get.helm.sh}
readonly coredns_url=${MUSTER_COREDNS_URL:-https://github.com/coredns/coredns/releases/download}
readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/muster
readonly kubernetes_programs=(kube-apiserver kube-controller-manager kube-scheduler kubectl)

die() {
  echo "error: $*" >&2
  exit 1
}

from_conda_forge() {
  local prefix=$1 installer
  installer=$(command -v micromamba || command -v conda) || return
  "$installer" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"
}

fetch() {
  curl --fail --silent --show-error --location --retry 3 "$@" ||
    die "cannot download $1; install micromamba, or put the programs in KUBEBUILDER_ASSETS"
}

fetch_verified() {
  local url=$1 file=$2 expected=$3 actual
  fetch "$url" --output "$file"
  actual=$(sha256sum "$file")
  [[ ${actual%% *} == "$expected" ]] || die "$url does not match its published checksum"
}

from_releases() {
  local bin=$1/bin arch
  case $(uname -sm) in
    "Linux x86_64") arch=amd64 ;;
    "Linux aarch64") arch=arm64 ;;
    *) die "no official release for $(uname -sm); put the programs in KUBEBUILDER_ASSETS" ;;
  esac
  mkdir -p "$bin"
  "download_$suite" "$bin" "$arch"
}

download_helm() {
  local bin=$1 arch=$2 url sum
  url=$helm_url/helm-v$helm_version-linux-$arch.tar.gz
  sum=$(fetch "$url.sha256sum")
  fetch_verified "$url" "$bin/helm.tar.gz" "${sum%% *}"
  tar -xzf "$bin/helm.tar.gz" -C "$bin" --strip-components=1 --no-same-owner "linux-$arch/helm"
  rm "$bin/helm.tar.gz"
}

download_coredns() {
  local url=$coredns_url/v$coredns_version/coredns_${coredns_version}_linux_$2.tgz archive=$1/coredns.tgz sum
  sum=$(fetch "$url.sha256")
  fetch_verified "$url" "$archive" "${sum%% *}"
  tar -xzf "$archive" -C "$1" --no-same-owner coredns
  rm "$archive"
}

download_kubernetes() {
  local bin=$1 arch=$2 name url sum
  for name in "${kubernetes_programs[@]}"; do
    url=$kubernetes_url/v$kubernetes_version/bin/linux/$arch/$name
    sum=$(fetch "$url.sha256")
    fetch_verified "$url" "$bin/$name" "$sum"
    chmod +x "$bin/$name"
  done

  name=etcd-$etcd_release-linux-$arch
  sum=$(fetch "$etcd_url/$etcd_release/SHA256SUMS" | awk -v file="$name.tar.gz" '$2 == file { print $1 }')
  fetch_verified "$etcd_url/$etcd_release/$name.tar.gz" "$bin/etcd.tar.gz" "$sum"
  tar -xzf "$bin/etcd.tar.gz" -C "$bin" --strip-components=1 --no-same-owner "$name/etcd"
  rm "$bin/etcd.tar.gz"
}

# The link appears last, so an interrupted or concurrent run never sees half an install.
fill_cache() {
  echo "Installing ${programs[*]} into $cached" >&2
  mkdir -p "$cache"
  staging=$(mktemp -d "$cache/install.XXXXXX")
  trap 'rm -rf "$staging"' EXIT
  if ! from_conda_forge "$staging/env" >&2; then
    rm -rf "$staging/env"
    from_releases "$staging/env"
  fi
  if [[ ! -d $cached ]]; then
    ln -sfn "$staging/env/bin" "$cached"
    trap - EXIT
  fi
}

# Sets `found` to the first NAME in the given directories, on PATH, or in the cache.
find_program() {
  local name=$1 dir
  shift
  for dir in "$@"; do
    found=$dir/$name
    if [[ -n $dir && -x $found ]]; then return; fi
  done
  # The tests use flags that Helm 3 lacks.
  if found=$(command -v "$name") && [[ $name != helm || $(helm version --short) == v4.* ]]; then return; fi
  [[ -d $cached ]] || fill_cache
  found=$cached/$name
  [[ -x $found ]] || die "$found is missing; remove $cache and try again"
}

suite=${1:-kubernetes}
case $suite in
  kubernetes)
    cached=$cache/kubernetes-$kubernetes_version programs=(etcd "${kubernetes_programs[@]}")
    packages=("kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version" etcd)
    ;;
  helm) cached=$cache/helm-$helm_version programs=(helm) packages=("kubernetes-helm=$helm_version") ;;
  coredns) cached=$cache/coredns-$coredns_version programs=(coredns) packages=("coredns=$coredns_version") ;;
  *) die "usage: programs.sh [helm|coredns]" ;;
esac

server_dir=
for program in "${programs[@]}"; do
  # Kubernetes supports little version skew, so the API server's siblings beat those on PATH.
  find_program "$program" "${KUBEBUILDER_ASSETS:-}" "$server_dir"
  if [[ $program == kube-apiserver ]]; then server_dir=${found%/*}; fi
  echo "$program=$found"
done
