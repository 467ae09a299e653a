#!/bin/bash
# Starts Ray on every node of a SLURM job, and runs a study on it. See docs/slurm.md.
#
#   sbatch --nodes=4 examples/slurm/sweep.sbatch examples/slurm/with-ray.sh python -m harness.sweep clutrr
set -euo pipefail

# Ray listens on the cluster's network, so only this job gets the token.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled:
# Jobs may share a node, so no port is Ray's default.
port=$((20000 + SLURM_JOB_ID % 10000))
free_ports=(--dashboard-agent-listen-port=0 --min-worker-port=0 --max-worker-port=0)
address=$(hostname):$port

# Without --block, the step would end at once and take Ray with it. Ray's own sizes are the whole node's.
step=(srun --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")
read -r gpus memory < <(python -c 'from harness.spec.resources import this_machine as m; print(m().gpus, m().memory)')
sizes=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="$gpus" --memory="$memory" --object-store-memory=$((4 << 30)))
node=(ray start --block "${sizes[@]}" "${free_ports[@]}")
# SLURM's TMPDIR is often too long for Ray's sockets.
"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" \
    "${node[@]}" --head --port=$port --include-dashboard=false --temp-dir="/tmp/ray-$SLURM_JOB_ID" &
others=$((SLURM_JOB_NUM_NODES - 1))
if ((others)); then
    "${step[@]}" --nodes=$others --ntasks=$others --exclude="$SLURMD_NODENAME" "${node[@]}" --address="$address" &
fi

# The study plans for the nodes that it finds.
timeout 300 python - "$address" "$SLURM_JOB_NUM_NODES" <<'PYTHON' &
import sys, time, ray
ray.init(sys.argv[1], logging_level="ERROR")
while len(ray.nodes()) < int(sys.argv[2]):
    time.sleep(1)
PYTHON
if ! wait -n; then  # for that, or for a step that fails first
    echo "Ray did not start on every node." >&2
    exit 2
fi

exec "$@" --address "$address"  # SLURM ends the steps, and so Ray, when the batch script ends
