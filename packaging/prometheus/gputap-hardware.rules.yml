# An alert for a GPU that is throttled. docs/fleet.md describes its metric.
groups:
  - name: gputap-hardware
    rules:
      # The ratio is 0 for an idle GPU, and for one that is only at its usual power cap.
      - alert: GputapThrottled
        expr: avg_over_time(gputap_gpu_throttled_ratio[10m]) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.gpu_uuid }} on {{ $labels.instance }} runs at a lowered clock
            {{- if $labels.simulated }} (simulated){{ end }}
          description: gputap_gpu_clock_lowered has the cause.
