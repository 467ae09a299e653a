#!/bin/bash
# Runs a study to its end, over as many time limits as that takes. See docs/slurm.md.
#
#   sbatch examples/slurm/sweep.sbatch python -m harness.sweep clutrr
#
# Options given to sbatch, before the script's name, override these.
#SBATCH --job-name=dsrlm
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --gres=gpu:1
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append

: "${1:?give the command, as in: sbatch sweep.sbatch python -m harness.sweep clutrr}"
# A limit too short to reach a checkpoint would otherwise requeue the job for ever.
max_requeues=${DSRLM_MAX_REQUEUES:-20}
requeues=${SLURM_RESTART_COUNT:-0}

# --requeue covers preemption and a failed node, but not the time limit, of which USR1 warns.
# TERM comes from scancel, or from a preemption, after which SLURM itself requeues.
out_of_time='' cancelled=''
trap 'out_of_time=1 signalled=1; kill -TERM $!' USR1
trap 'cancelled=1 signalled=1; kill -TERM $!' TERM

"$@" &  # bash runs no trap while a command is in the foreground
signalled=1
while [[ $signalled ]]; do  # a signal ends the wait before the study has ended
    signalled=''
    wait $!
    status=$?
done
trap '' USR1 TERM  # nothing is left to stop, and a requeue sends TERM too

# An interrupted study exits with 130, or with 143 if it had hardly started.
if [[ $out_of_time && ! $cancelled ]] && ((status == 130 || status == 143)); then
    if ((requeues < max_requeues)); then
        echo "Near the time limit: requeueing job $SLURM_JOB_ID."
        scontrol requeue "$SLURM_JOB_ID"
    else
        echo "Not finished after $requeues requeues. Submit it again to go on, perhaps with a longer --time." >&2
    fi
fi
exit $status
