# Prometheus alert rules for drey serve, scraped under the job name drey.
groups:
  - name: drey
    rules:
      - alert: DreyServeDown
        expr: max(up{job="drey"}) < 1 or absent(up{job="drey"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No drey serve answers, so a job that dies stays down.

      - alert: DreyJobNeedsAPerson
        expr: max by (project, name) (drey_job_gave_up) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.project }}/{{ $labels.name }} is down, and drey has stopped trying."

      - alert: DreyJobDown
        expr: sum by (project, name, instance) (drey_job_state{state=~"failed|starting|unknown"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.project }}/{{ $labels.name }} has not been seen running for 10 minutes."

      - alert: DreyJobUnhealthy
        expr: min by (project, name) (drey_job_healthy) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.project }}/{{ $labels.name }} keeps failing, has tasks that do not run, or completes no checkpoint."

      - alert: DreyJobKeepsDying
        expr: max by (project, name) (drey_job_recovery_attempts) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.project }}/{{ $labels.name }} has had {{ $value }} recoveries in a row."

      - alert: DreyCheckpointOld
        expr: drey_job_checkpoint_age_seconds > 3600 and ignoring (state) drey_job_state{state="running"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.project }}/{{ $labels.name }} would repeat over an hour of work if it died."

      - alert: DreyAlertsFail
        expr: rate(drey_alert_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: drey serve cannot deliver the alerts of {{ $labels.project }}.

      - alert: DreyJobFileBroken
        expr: drey_job_file_ok == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: drey serve cannot use the latest job file of {{ $labels.project }}.
