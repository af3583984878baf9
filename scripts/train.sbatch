#!/usr/bin/env bash
# A Slurm job that saves before its time is up or it is preempted, and goes on when it runs again:
#
#   sbatch --nodes 2 --gpus-per-node 4 scripts/train.sbatch CONFIG [--set KEY=VALUE]...
#
# Submit it from the checkout, or have lockstep-run on the PATH.
#
#SBATCH --job-name=lockstep
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120

# A warning that comes before the launcher can catch it must not end the job.
trap '' USR1

PATH=$PATH:${SLURM_SUBMIT_DIR:-.}/scripts
exec lockstep-run --max-restarts 3 train "$@"
