#!/usr/bin/env bash
# A Slurm job that saves before its time is up or it is preempted, and goes on when it runs again:
#
#   sbatch --nodes 2 --ntasks-per-node 4 --gpus-per-node 4 scripts/train.sbatch CONFIG [--set KEY=VALUE]...
#
# Submit it from the checkout, or have lockstep-run on the PATH. Each run gets the same arguments, so not --fresh.
#
#SBATCH --job-name=lockstep
#SBATCH --ntasks-per-node=1
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -uo pipefail

if [[ " $* " == *" --fresh "* ]]; then
  echo "error: --fresh would start the run anew each time that it is requeued" >&2
  echo "  Choose a new --run-dir instead." >&2
  exit 2
fi

PATH=$PATH:${SLURM_SUBMIT_DIR:-.}/scripts lockstep-run --nnodes "$SLURM_JOB_NUM_NODES" \
  --nproc-per-node "$SLURM_NTASKS_PER_NODE" --max-restarts 3 train "$@" &
launcher=$!

# SIGTERM comes with scancel, and with a preemption after which Slurm requeues the job by itself.
requeue=false
trap 'requeue=true; kill -USR1 "$launcher"' USR1
trap 'kill -TERM "$launcher"' TERM

# A signal ends a wait early, so the last one comes when the launcher is gone.
while kill -0 "$launcher" 2>/dev/null; do wait "$launcher"; done
wait "$launcher"
status=$?

if ((status == 75)) && $requeue; then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
