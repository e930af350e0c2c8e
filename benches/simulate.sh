#!/usr/bin/env bash
# Times `muster simulate` on made-up traces of several sizes, and prints the table of docs/simulation.md.
#
#   benches/simulate.sh target/release/muster [JOBS...]
#
# Once `backlog` has run, each cell also says how many times as long its case takes.
# CASES chooses among the cases below, and KEEP names a directory in which to leave the inputs.
set -euo pipefail

muster=${1:?name the muster binary}
shift
sizes=("$@")
((${#sizes[@]})) || sizes=(10000 100000 1000000)
desk=${KEEP:-$(mktemp -d)}
[[ -n ${KEEP:-} ]] || trap 'rm -r "$desk"' EXIT

# Eight queues of 64 GPUs in one cohort. The arguments are more of each queue's spec, and its QueuePolicy.
cluster() {
  local head='apiVersion: kueue.x-k8s.io/v1beta2' queue
  echo "{$head, kind: ResourceFlavor, metadata: {name: default}}"
  for queue in q{0..7}; do
    cat <<YAML
---
{$head, kind: ClusterQueue, metadata: {name: $queue}, spec: {$1 cohortName: lab, namespaceSelector: {},
  resourceGroups: [{coveredResources: [cpu, memory, nvidia.com/gpu], flavors: [{name: default, resources: [
    {name: cpu, nominalQuota: 1024}, {name: memory, nominalQuota: 8Ti}, {name: nvidia.com/gpu, nominalQuota: 64}]}]}]}}
---
{apiVersion: muster.dev/v1alpha1, kind: QueuePolicy, metadata: {name: $queue}, spec: {$2}}
YAML
  done
}

# Together they have as much as the quota.
nodes() {
  local room='{cpu: 128, memory: 1Ti, nvidia.com/gpu: 8}' node
  for node in n{0..63}; do
    printf '%s\n' --- "{apiVersion: v1, kind: Node, metadata: {name: $node}, status: {capacity: $room}}"
  done
}

# The arguments are the number of jobs, their demand as a part of the quota, and how many memory requests there are.
# Jobs have 1 to 8 GPUs, 2.3 on average, and run for up to two hours. Half go to the first two queues.
trace() {
  awk -v jobs="$1" -v load="$2" -v kinds="$3" '
    function random() { seed = seed * 16807 % 2147483647; return seed / 2147483647 }
    function below(most) { return int(random() * most) }
    BEGIN {
      seed = 1; split("1 1 1 1 1 2 2 2 4 8", sizes)
      print "name,queue,submit,duration,priority,limit,cpu,memory,nvidia.com/gpu"
      for (job = 0; job < jobs; job++) {
        now -= log(random()) * 2.3 * 3600 / (512 * load)
        gpus = sizes[1 + below(10)]; seconds = 1 + below(7200); queue = below(3) ? below(8) : below(2)
        priority = below(10) ? 0 : 100; memory = 16384 + below(kinds)
        printf "j%d,q%d,%d,%d,%d,%d,%d,%dMi,%d\n", job, queue, now, seconds, priority,
          seconds <= 3600 ? 3600 : 7200, 8 * gpus, memory, gpus
      }
    }'
}

preempts='preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any},'
plain=()
TIMEFORMAT='%U %S'
echo "| Case |$(printf ' %s jobs |' "${sizes[@]}")"
echo "|---|$(printf -- '---|%.0s' "${sizes[@]}")"
for name in ${CASES:-steady backlog preemption strict fair backfill shapes nodes}; do
  spec='' policy='' load=2 kinds=4 flags=()
  case $name in
    steady) load=0.9 ;;
    backlog | nodes) ;;
    preemption) spec=$preempts ;;
    strict) spec="$preempts queueingStrategy: StrictFIFO," ;;
    fair) spec=$preempts flags=(--fair-sharing) ;;
    backfill) policy='backfill: Reserve' ;;
    shapes) kinds=16384 ;;
    *) echo "there is no case $name" >&2 && exit 2 ;;
  esac
  cluster "$spec" "$policy" >"$desk/$name.yaml"
  [[ $name != nodes ]] || nodes >>"$desk/$name.yaml"
  printf '| %s |' "$name"
  for jobs in "${sizes[@]}"; do
    trace "$jobs" "$load" "$kinds" >"$desk/$name.csv"
    { time "$muster" simulate --cluster "$desk/$name.yaml" --trace "$desk/$name.csv" "${flags[@]}" \
      >"$desk/$name.txt" 2>"$desk/log"; } 2>"$desk/time" || { cat "$desk/log" >&2 && exit 1; }
    grep -q "$jobs of $jobs jobs finished" "$desk/$name.txt" || { cat "$desk/$name.txt" >&2 && exit 1; }
    [[ $name != backlog ]] || plain[jobs]=$(awk '{ print $1 + $2 }' "$desk/time")
    awk -v plain="${plain[jobs]:-0}" '
      { printf " %.2f s%s |", $1 + $2, (plain > 0 ? sprintf(" (%.1f)", ($1 + $2) / plain) : "") }' "$desk/time"
  done
  echo
done
