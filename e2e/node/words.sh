# shellcheck shell=bash
# The words that story.sh is written in. It sets `context` and `busybox`.

readonly system=muster-system team=muster-test
readonly queue_label=kueue.x-k8s.io/queue-name

kubectl() { command kubectl --context "${context:?}" --namespace "$team" "$@"; }
helm() { command helm --kube-context "$context" --namespace "$system" "$@"; }
as_tenant() { kubectl --as tenant "$@"; }

chapter() { echo "== $* (${SECONDS}s)"; }

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# field JSONPATH OBJECTS...
field() { kubectl get "${@:2}" -o "jsonpath=$1"; }

# expect TEXT CMD...: the command prints exactly that, now.
expect() {
  local got
  got=$("${@:2}" 2>&1) || true
  [[ $got == "$1" ]] || fail "\`${*:2}\` printed '$got' and not '$1'"
}

# await PATTERN CMD...: what the command prints comes to match a glob.
await() {
  local got deadline=$((SECONDS + 120))
  # shellcheck disable=SC2053
  until got=$("${@:2}" 2>&1) || true; [[ $got == $1 ]]; do
    ((SECONDS < deadline)) || fail "\`${*:2}\` still prints '$got' and not '$1'"
    sleep 0.5
  done
}

# settle [unqueued]: takes a Job of no size from its creation to its end. Muster, the Job controller, the scheduler
# and the kubelet have then dealt with all that came before it.
settle() {
  if (($#)); then
    job sentinel 0 | kubectl label --local -f - "$queue_label-" -o json | kubectl create -f -
  else
    submit job sentinel 0
  fi
  await Running phases sentinel
  let_exit sentinel
  await 1 field '{.status.succeeded}' job sentinel
  kubectl delete job sentinel --cascade=foreground
}

phases() { field '{.items[*].status.phase}' pods -l "work=$1"; }
pod_of() { field '{.items[0].metadata.name}' pods -l "work=$1"; }
leader() { field '{.spec.holderIdentity}' --namespace "$system" lease muster; }
reserved() { field '{.status.flavorsReservation[0].resources[0].total}' clusterqueue "$team"; }

# Changes if a pod is replaced or a container is restarted.
running_pods() {
  field '{range .items[*]}{.metadata.uid} {.status.containerStatuses[0].state.running.startedAt} {end}' \
    pods --field-selector status.phase=Running
}

# A log goes with its pod, so this comes before each step that removes one.
was_refused_nothing() {
  local logs muster=(--namespace "$system" -l app.kubernetes.io/name=muster)
  # A pod that is starting or on its way out may have no log to give.
  await '+(Running;)' field '{range .items[*]}{.status.phase}{.metadata.deletionTimestamp};{end}' pods "${muster[@]}"
  logs=$(kubectl logs "${muster[@]}" --tail -1)
  [[ $logs == '{'* ]] || fail "the log is not JSON: $logs"
  if grep -iE 'forbidden|no permission' <<<"$logs"; then fail "the chart's roles lack something"; fi
}

# The API server reaches a webhook a moment after its pods are ready.
await_webhook() {
  await true probe_webhook
}

probe_webhook() {
  job probe 1m | kubectl create --dry-run=server -f - -o 'jsonpath={.spec.suspend}'
}

# pod_spec CPU: it traps SIGTERM, and then exits only once it is told to.
pod_spec() {
  cat <<EOF
{"restartPolicy": "Never", "terminationGracePeriodSeconds": 300,
 "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
 "containers": [{
   "name": "main", "image": "${busybox:?}", "resources": {"requests": {"cpu": "$1"}},
   "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
   "command": ["sh", "-c", "trap 'echo trapped' TERM; echo started; until [ -e /tmp/exit ]; do sleep 0.5; done"]}]}
EOF
}

let_exit() { kubectl exec "$(pod_of "$1")" -- touch /tmp/exit; }

# job NAME CPU [PRIORITY]: not suspended, so that it is the webhook that holds it.
job() {
  cat <<EOF
{"apiVersion": "batch/v1", "kind": "Job",
 "metadata": {"name": "$1", "labels": {"$queue_label": "main", "kueue.x-k8s.io/priority-class": "${3:-}"}},
 "spec": {"template": {"metadata": {"labels": {"work": "$1"}}, "spec": $(pod_spec "$2")}}}
EOF
}

# gang NAME PODS CPU
gang() {
  cat <<EOF
{"apiVersion": "muster.dev/v1alpha1", "kind": "PodGroup",
 "metadata": {"name": "$1", "labels": {"$queue_label": "main"}},
 "spec": {"subsets": [{"name": "worker", "replicas": $2,
   "template": {"metadata": {"labels": {"work": "$1"}}, "spec": $(pod_spec "$3")}}]}}
EOF
}

# meeting NAME PODS: a gang whose rank 0 serves the name of its pod, and whose members all keep asking it for that.
meeting() {
  local script
  script=$(
    tr '\n' ' ' <<'EOF'
trap exit TERM;
if [ $MUSTER_RANK = 0 ]; then echo $POD >/tmp/who; httpd -p 8080 -h /tmp; fi;
while sleep 1; do who=$(timeout 3 wget -q -O - $URL) && echo $MUSTER_RANK of $MUSTER_WORLD_SIZE reached $who; done
EOF
  )
  gang "$1" "$2" 5m | kubectl patch --local -f - --type json -o json -p "$(
    cat <<EOF
[{"op": "add", "path": "/spec/rendezvous", "value": {}},
 {"op": "add", "path": "/spec/subsets/0/template/spec/containers/0/command", "value": ["sh", "-c", "$script"]},
 {"op": "add", "path": "/spec/subsets/0/template/spec/containers/0/env", "value": [
   {"name": "URL", "value": "http://\$(MUSTER_LEADER):8080/who"},
   {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]}]
EOF
  )"
}

# member GROUP INDEX
member() { field '{.items[*].metadata.name}' pods -l "work=$1,muster.dev/index=$2"; }

# all_reach_rank_0 GROUP PODS
all_reach_rank_0() {
  local rank first
  await "$(seq "$2" | sed 's/.*/Running/' | xargs)" phases "$1"
  first=$(member "$1" 0)
  for ((rank = 0; rank < $2; rank++)); do
    await "$rank of $2 reached $first" kubectl logs --tail 1 "$(member "$1" "$rank")"
  done
}

# pod NAME CPU
pod() {
  cat <<EOF
{"apiVersion": "v1", "kind": "Pod",
 "metadata": {"name": "$1", "labels": {"$queue_label": "main", "work": "$1"}}, "spec": $(pod_spec "$2")}
EOF
}

submit() { "$@" | as_tenant create -f -; }
