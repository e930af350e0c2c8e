#!/usr/bin/env bash
# story.sh CONTEXT IMAGE BUSYBOX: Muster's whole life, from `helm install` to `helm uninstall`.
#
# A story that passes removes all that it made. One that fails leaves it to be looked at.
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly context=$1 image=$2 busybox=$3
# shellcheck source=e2e/node/words.sh
source e2e/node/words.sh

# It ends by deleting the CRDs, and with them the queues of a cluster that is in use.
in_use=$(
  kubectl get crds,namespaces -o name | { grep -E "kueue\.x-k8s\.io|muster\.dev|/($system|$team)$" || true; }
  kubectl get jobs,pods --all-namespaces -l "$queue_label" -o name
)
[[ -z $in_use ]] || fail "this needs a cluster without Muster, Kueue or queued work, and $context has:"$'\n'"$in_use"

older=$(mktemp -d)
finish() {
  local status=$?
  rm -rf "$older"
  ((status != 0)) || return 0
  kubectl get pods,jobs,workloads --all-namespaces -o wide || true
  kubectl --namespace "$system" logs -l app.kubernetes.io/name=muster --prefix --tail 30 || true
}
trap finish EXIT

chapter "helm install, under the restricted Pod Security profile"
for name in "$system" "$team"; do
  kubectl create namespace "$name"
  kubectl label namespace "$name" pod-security.kubernetes.io/enforce=restricted
done
# With this label, Muster's pods would wait for their own webhook if that did not leave them out.
kubectl label namespace "$system" muster.dev/manage-unlabelled=true
# An older release: its CRD has another short name.
cp -r charts/muster/. "$older"
sed -i 's/- kwl$/- kwold/' "$older/files/crds/kueue.x-k8s.io_workloads.yaml"
values=(--set "image.repository=${image%:*}" --set-string "image.tag=${image##*:}" --set leaseSeconds=10)
helm install muster "$older" "${values[@]}" --wait --timeout 3m >/dev/null
kubectl apply -f e2e/node/queues.yaml
await_webhook

expect "system-cluster-critical system-cluster-critical" field '{.items[*].spec.priorityClassName}' --namespace "$system" pods

chapter "A tenant submits work, and only reads the rest"
kubectl create rolebinding tenant --clusterrole edit --user tenant
await yes as_tenant auth can-i create podgroups.muster.dev
for kind in workloads localqueues; do
  await yes as_tenant auth can-i list "$kind"
  for verb in create patch delete; do expect no as_tenant auth can-i "$verb" "$kind"; done
done
for kind in workloads podgroups.muster.dev; do expect no as_tenant auth can-i patch "$kind" --subresource status; done

chapter "A container that traps SIGTERM holds its quota to the end"
submit job low 100m
await Running phases low
await started kubectl logs -l work=low
submit job urgent 60m high
await '*trapped' kubectl logs -l work=low
settle
expect "" phases urgent
expect 100m reserved
await 'Warning: *true' as_tenant patch job urgent --dry-run=server -p '{"spec": {"suspend": false}}' -o 'jsonpath={.spec.suspend}'
let_exit low
await Running phases urgent
kubectl delete job low

chapter "A gang creates no pod until all fit"
submit gang train 3 20m
await False field '{.status.conditions[?(@.type=="PodGroupScheduled")].status}' podgroups.muster.dev train
settle
expect "" phases train
let_exit urgent
await "Running Running Running" phases train
await 60m reserved

chapter "The members of a rendezvous reach rank 0 by its name, also once it is replaced"
submit meeting meet 3
all_reach_rank_0 meet 3
others=$(member meet 1 && member meet 2)
kubectl delete pod "$(member meet 0)"
all_reach_rank_0 meet 3
[[ $(member meet 1 && member meet 2) == "$others" ]] || fail "the other members were replaced too"
kubectl delete podgroups.muster.dev meet --cascade=foreground
await "" field '{.items[*].metadata.name}' services
await 60m reserved

chapter "The replicas serve the metrics that the dashboard and the alerts use"
# The API server may send all its reviews to either one.
metrics=$(
  for name in $(field '{.items[*].metadata.name}' --namespace "$system" pods -l app.kubernetes.io/name=muster); do
    kubectl get --raw "/api/v1/namespaces/$system/pods/$name:8081/proxy/metrics"
  done
)
# These need fair sharing, a broken watch, a topology, a Budget or work that waits.
absent=$(grep -ohE '(kueue|muster)_[a-z_]+' charts/muster/files/{alerts.yaml,dashboard.json} | sort -u |
  grep -vE 'weighted_share|watch_errors|topology_domains|reassignments|budget_|oldest_wait' | grep -vxFf <(grep -oE '^[a-z_]+' <<<"$metrics") || true)
[[ -z $absent ]] || fail "no such metrics: $absent"

chapter "The leader hands over, and its successor starts though the certificate is gone"
was_refused_nothing
before=$(running_pods) old=$(leader)
kubectl --namespace "$system" delete secret muster-webhook
kubectl --namespace "$system" delete pod "${old%_*}"
await "!(|$old)" leader
kubectl --namespace "$system" rollout status deployment/muster --timeout 2m
await_webhook
submit job waiting 50m
await False field '{.items[?(@.metadata.ownerReferences[0].name=="waiting")].status.conditions[?(@.type=="QuotaReserved")].status}' workloads
expect "$before" running_pods
submit job small 20m
await Running phases small

chapter "helm upgrade, with work running"
was_refused_nothing
identity() {
  field '{.data}' --namespace "$system" secret muster-webhook | sha256sum
  field '{.items[*].webhooks[*].clientConfig.caBundle}' mutatingwebhookconfiguration/muster validatingwebhookconfiguration/muster | sha256sum
}
before=$(running_pods) old=$(leader) certificate=$(identity)
expect '["kwold"]' field '{.spec.names.shortNames}' crd workloads.kueue.x-k8s.io
helm upgrade muster charts/muster "${values[@]}" --set webhookPort=10250 --wait --timeout 3m >/dev/null
expect '["kwl"]' field '{.spec.names.shortNames}' crd workloads.kueue.x-k8s.io
await "!(|$old)" leader
await_webhook
expect "$certificate" identity
expect "$before" running_pods
expect "" phases waiting
submit pod fits 20m
await Running phases fits
await 100m reserved

chapter "helm uninstall starts and stops nothing"
was_refused_nothing
submit pod gated 20m
expect kueue.x-k8s.io/admission field '{.spec.schedulingGates[*].name}' pod gated
before=$(running_pods)
helm uninstall muster --timeout 3m
settle unqueued
expect "$before" running_pods
expect "" phases waiting
expect Pending phases gated
expect "" field '{.items[*].metadata.name}' --namespace "$system" secrets -l app.kubernetes.io/name=muster
expect "" field '{.items[*].metadata.finalizers}' workloads,clusterqueues,resourceflavors
expect "" field '{.items[*].metadata.name}' clusterroles,clusterrolebindings -l app.kubernetes.io/name=muster
expect "$team" field '{.metadata.name}' clusterqueue "$team"

chapter "A new install carries on, and its uninstall releases the waiting work on request"
helm install muster charts/muster "${values[@]}" --set uninstall.release=true --wait --timeout 3m >/dev/null
await '*resource-in-use*' field '{.metadata.finalizers}' clusterqueue "$team"
was_refused_nothing
expect "$before" running_pods
helm uninstall muster --timeout 3m
await Running phases waiting
await Running phases gated
after=$(running_pods)
for word in $before; do [[ $after == *"$word"* ]] || fail "the uninstall restarted a pod"; done

chapter "Nothing blocks the removal of the rest"
# A Job's pods would be deleted with their whole grace period.
for name in small waiting; do let_exit "$name"; done
kubectl delete jobs --all
kubectl delete pods --all --grace-period 1 --timeout 2m
kubectl delete -f crds/ --timeout 2m
kubectl delete namespace "$system" "$team" --wait=false
chapter "Passed"
