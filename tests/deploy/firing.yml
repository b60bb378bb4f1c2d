# For `promtool test rules`: each alert fires for what is unwell, and not for its healthy neighbour.
rule_files: [../../deploy/prometheus-rules.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="tickplant",instance="a"}', values: 0x30 }
      - { series: 'up{job="tickplant",instance="b"}', values: 1x30 }
      - { series: 'tickplant_actor_up{actor="node/b"}', values: 0x30 }
      - { series: 'tickplant_actor_up{actor="stream/Well"}', values: 1x30 }
      - { series: 'tickplant_actor_up{actor="adapter/cut"}', values: 0x30 }
      - { series: 'tickplant_actor_up{actor="actor/finished"}', values: 0x30 }
      - { series: 'tickplant_actor_failed{actor="table/Bad"}', values: 1x30 }
      - { series: 'tickplant_actor_failed{actor="stream/Well"}', values: 0x30 }
      - { series: 'tickplant_actor_restarts_total{actor="table/Bad"}', values: 0+1x30 }
      - { series: 'tickplant_actor_restarts_total{actor="stream/Well"}', values: 9x30 }
      - { series: 'tickplant_actor_lag_rows{actor="table/Slow"}', values: 200000x30 }
      - { series: 'tickplant_actor_lag_rows{actor="table/Well"}', values: 50x30 }
      - { series: 'tickplant_actor_up{actor="replication/Alone"}', values: 1x30 }
      - { series: 'tickplant_actor_up{actor="replication/all"}', values: 1x30 }
      - { series: 'tickplant_actor_up{actor="replication/all:Cut"}', values: 1x30 }
      - { series: 'tickplant_actor_up{actor="replication/all:Well"}', values: 1x30 }
      - { series: 'tickplant_actor_up{actor="replication/finished"}', values: 0x30 }
      - { series: 'tickplant_actor_lag_rows{actor="replication/all:Well"}', values: 0x30 }
      - { series: 'tickplant_writers{kind="stream",name="Silent"}', values: 1x30 }
      - { series: 'tickplant_writers{kind="stream",name="Well"}', values: 1x30 }
      - { series: 'tickplant_rows_taken_total{kind="stream",name="Silent"}', values: 0+1000x15 15000x15 }
      - { series: 'tickplant_rows_taken_total{kind="stream",name="Well"}', values: 0+1000x30 }
      - { series: 'tickplant_fsyncs_total{kind="stream",name="Slow"}', values: 0+100x30 }
      - { series: 'tickplant_fsync_seconds_total{kind="stream",name="Slow"}', values: 0+10x30 }
      - { series: 'tickplant_fsyncs_total{kind="stream",name="Well"}', values: 0+10000x30 }
      - { series: 'tickplant_fsync_seconds_total{kind="stream",name="Well"}', values: 0+10x30 }
    promql_expr_test:
      - expr: count by (alertname, actor, name, instance) (ALERTS{alertstate="firing"})
        eval_time: 28m
        exp_samples:
          - { labels: '{alertname="TickplantGatewayDown",instance="a"}', value: 1 }
          - { labels: '{alertname="TickplantNotServing",actor="node/b"}', value: 1 }
          - { labels: '{alertname="TickplantActorFailed",actor="table/Bad"}', value: 1 }
          - { labels: '{alertname="TickplantAdapterDown",actor="adapter/cut"}', value: 1 }
          - { labels: '{alertname="TickplantActorRestarting",actor="table/Bad"}', value: 1 }
          - { labels: '{alertname="TickplantFallingBehind",actor="table/Slow"}', value: 1 }
          - { labels: '{alertname="TickplantReplicationCutOff",actor="replication/Alone"}', value: 1 }
          - { labels: '{alertname="TickplantReplicationCutOff",actor="replication/all:Cut"}', value: 1 }
          - { labels: '{alertname="TickplantStreamSilent",name="Silent"}', value: 1 }
          - { labels: '{alertname="TickplantSlowDisk",name="Slow"}', value: 1 }
