# An alert for a GPU that is stuck. docs/fleet.md describes its metric.
groups:
  - name: gputap-incidents
    rules:
      # Ranks wait in a collective while one saves a checkpoint, so a short hang is no alarm.
      - alert: GputapStuck
        expr: gputap_process_stuck_seconds > 300
        labels:
          severity: critical
        annotations:
          summary: >-
            The GPU of PID {{ $labels.pid }} on {{ $labels.instance }} is stuck
            {{- if $labels.simulated }} (simulated){{ end }}
          description: The live report of gputap serve has the kernel, and where each thread waits.
