# Alerts on a plant's health. The thresholds are a start: set them by your own rates.
# Watch the data folder's free space too, with a host exporter.

groups:
  - name: tickplant
    rules:
      - alert: TickplantGatewayDown
        expr: up{job="tickplant"} == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} gives no metrics, so the other alerts are blind" }

      - alert: TickplantNotServing
        expr: tickplant_actor_up{actor=~"(node|stream|table)/.*"} == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.actor }} is not running; see tickplant status" }

      - alert: TickplantActorFailed
        expr: tickplant_actor_failed == 1
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.actor }} has failed, and stays so until it is started" }

      - alert: TickplantAdapterDown
        expr: tickplant_actor_up{actor=~"adapter/.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.actor }} is not running, so ticks may be missed" }

      - alert: TickplantActorRestarting
        expr: increase(tickplant_actor_restarts_total[10m]) > 5
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.actor }} keeps restarting" }

      - alert: TickplantFallingBehind
        expr: tickplant_actor_lag_rows > 100000
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.actor }} is {{ $value }} rows behind its source" }

      # An unknown lag has no sample. Nor has the head of several pairs, which the last clause leaves out.
      - alert: TickplantReplicationCutOff
        expr: >-
          tickplant_actor_up{actor=~"replication/.*"} == 1 unless tickplant_actor_lag_rows
          unless on (instance, actor) label_replace(
            label_replace(tickplant_actor_up{actor=~"replication/.*:.*"}, "pair", "$1", "actor", "(.*)"),
            "actor", "$1", "actor", "(.*):.*")
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.actor }} cannot tell how far behind it is; see tickplant replications" }

      - alert: TickplantStreamSilent
        expr: tickplant_writers{kind="stream", name!~"LV.*|.*[.](StatusOut|ErrorOut|Gaps)"} > 0 and increase(tickplant_rows_taken_total[10m]) == 0 and increase(tickplant_rows_taken_total[10m] offset 10m) > 1000
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.name }} was busy and has a writer, but has stored nothing for 10 minutes" }

      - alert: TickplantSlowDisk
        expr: rate(tickplant_fsync_seconds_total[5m]) / rate(tickplant_fsyncs_total[5m]) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "A sync of {{ $labels.name }} takes {{ $value | humanizeDuration }}" }
