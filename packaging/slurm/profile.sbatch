#!/bin/sh
# Records each task of a job, without root: sbatch [OPTION]... profile.sbatch COMMAND...
# gputap must be on PATH, in a place that the nodes share.
set -eu

# shellcheck disable=SC2016 # each task expands these
exec srun sh -c 'exec gputap record -q -o "job-$SLURM_JOB_ID-rank-$SLURM_PROCID.gputap" -- "$@"' \
    gputap "$@"
