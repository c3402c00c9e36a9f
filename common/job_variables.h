/* The environment variables from which a process gets its labels. */
#pragma once

/* Innermost launcher first: under srun, all of torchrun's workers share one SLURM_PROCID. */
#define RANK_VARIABLES "RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"

#define JOB_VARIABLES                                                                              \
    RANK_VARIABLES, "SLURM_JOB_ID", "POD_NAME", "POD_NAMESPACE", "KUBERNETES_SERVICE_HOST",        \
        "HOSTNAME"
