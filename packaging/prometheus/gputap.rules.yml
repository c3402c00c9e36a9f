# Rules for the metrics of `gputap serve`. Name this file under rule_files in prometheus.yml, and
# scrape at least once a minute, with honor_labels.
#
# A collective's kernel ends at about the same moment on every rank. So the rank that is late has
# the least time in NCCL kernels, while the others wait in theirs.
#
# A job is the ranks that have the same slurm_job and namespace; either label may be absent. If
# another label tells your jobs apart, add it to every `by` and `on` below.
groups:
  - name: gputap-stragglers
    interval: 30s
    rules:
      # The share of its time that a rank is in NCCL kernels. A process that does not communicate
      # is left out, and so is one that has not been there for the whole window.
      - record: rank:gputap_nccl:ratio
        expr: |
          rate(gputap_process_nccl_seconds_total{rank!=""}[2m]) > 0
          and gputap_process_nccl_seconds_total
          and gputap_process_nccl_seconds_total offset 2m

      # That share for a rank that is on time: the median, or the greater of two. Where a rank's
      # number comes twice, several jobs have the same labels, and their ranks cannot be compared.
      - record: job:gputap_nccl_on_time:ratio
        expr: |
          (
              quantile by (slurm_job, namespace) (0.5, rank:gputap_nccl:ratio)
              and count by (slurm_job, namespace) (rank:gputap_nccl:ratio) > 2
            or
              max by (slurm_job, namespace) (rank:gputap_nccl:ratio)
              and count by (slurm_job, namespace) (rank:gputap_nccl:ratio) == 2
          )
          unless on (slurm_job, namespace)
            count by (slurm_job, namespace, rank) (rank:gputap_nccl:ratio) > 1

      # The share of the time for which such a rank waits for this one.
      - record: rank:gputap_lateness:ratio
        expr: |
          job:gputap_nccl_on_time:ratio
          - on (slurm_job, namespace) group_right () rank:gputap_nccl:ratio

      # Late by 3% on average, and by half of that for nine tenths of the time, which lateness that
      # wanders from rank to rank is not. The rank must be there at both ends of the window.
      - alert: GputapStraggler
        expr: |
          avg_over_time(rank:gputap_lateness:ratio[10m]) > 0.03
          and quantile_over_time(0.1, rank:gputap_lateness:ratio[10m]) > 0.015
          and rank:gputap_lateness:ratio offset 10m
          and rank:gputap_lateness:ratio
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Rank {{ $labels.rank }}
            {{- with $labels.slurm_job }} of Slurm job {{ . }}{{ end }}
            {{- with $labels.namespace }} in namespace {{ . }}{{ end }} is steadily late
            {{- if $labels.simulated }} (simulated){{ end }}
          description: >-
            The job loses about {{ printf "%.2f" $value | humanizePercentage }} of its time waiting
            for rank {{ $labels.rank }}, which is PID {{ $labels.pid }} on {{ $labels.instance }}.
            Compare a recording of that rank with one of another.
