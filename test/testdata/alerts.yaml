# For "promtool test rules". The node a is unwell, and b is well.
rule_files: [../../packaging/monitoring/prometheus-alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'waybill_certificate_expiry_timestamp_seconds{instance="a"}', values: 86400x20}
      - {series: 'waybill_certificate_expiry_timestamp_seconds{instance="b"}', values: 8640000x20}
      - {series: 'waybill_sync_seconds_bucket{instance="a",le="0.5"}', values: 0+50x20}
      - {series: 'waybill_sync_seconds_bucket{instance="a",le="+Inf"}', values: 0+100x20}
      - {series: 'waybill_sync_seconds_bucket{instance="b",le="0.01"}', values: 0+100x20}
      - {series: 'waybill_sync_seconds_bucket{instance="b",le="+Inf"}', values: 0+100x20}
      - {series: 'waybill_dropped_total{instance="a",cause="queue_full"}', values: 0+1x20}
      - {series: 'waybill_dropped_total{instance="b",cause="offline"}', values: 0+1x20}
      - {series: 'waybill_ledger_quorum{instance="a"}', values: 0x20}
      - {series: 'waybill_ledger_quorum{instance="b"}', values: 1x17 0 0 0}
      - {series: 'waybill_replica_active{instance="a"}', values: 1x20}
      - {series: 'waybill_replica_active{instance="b"}', values: 0x20}
      - {series: 'waybill_replica_connected{instance="a",replica="c"}', values: 0x20}
      - {series: 'waybill_replica_connected{instance="b",replica="c"}', values: 0x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="WaybillCertificateExpiring",instance="a"}', value: 1}
          - {labels: '{alertname="WaybillSlowDisk",instance="a"}', value: 1}
          - {labels: '{alertname="WaybillDroppingMessages",instance="a"}', value: 1}
          - {labels: '{alertname="WaybillReplicaDown",instance="a"}', value: 1}
          - {labels: '{alertname="WaybillNoQuorum",instance="a"}', value: 1}
