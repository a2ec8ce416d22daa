# Alerting rules for Waybill. Name this file under rule_files in prometheus.yml. WaybillDown expects the job "waybill".
groups:
  - name: waybill
    rules:
      - alert: WaybillDown
        expr: up{job="waybill"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          description: Check that the node runs, and that the login of the scrape still holds.
      - alert: WaybillDiskLow
        expr: waybill_disk_low == 1
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is below its reserve."
          description: New durable work is refused until there is room. Free space, or purge the sessions with the longest queues.
      - alert: WaybillSlowDisk
        expr: histogram_quantile(0.99, rate(waybill_sync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One in a hundred syncs on {{ $labels.instance }} takes over 250 ms."
          description: Every acknowledgement of a stored message waits for a sync.
      - alert: WaybillSlowDelivery
        expr: histogram_quantile(0.5, rate(waybill_delivery_delay_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Half of the deliveries on {{ $labels.instance }} take over a second."
          description: Run 'waybill client list' to find the subscribers that are behind.
      - alert: WaybillDroppingMessages
        expr: increase(waybill_dropped_total{cause=~"queue_full|overloaded|too_large|limit"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops messages: {{ $labels.cause }}."
          description: The node's log and its audit trail name the clients.
      - alert: WaybillRefusingLogins
        expr: rate(waybill_refused_total{cause="unauthenticated"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses more than one login a second."
          description: Devices have an outdated password or token, or someone is guessing. The audit trail has the addresses.
      - alert: WaybillCertificateExpiring
        expr: waybill_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate {{ $labels.subject }} in {{ $labels.file }} on {{ $labels.instance }} has under 14 days left."
          description: Replace the file, and run 'waybill reload'.
      - alert: WaybillPeerDown
        expr: waybill_peer_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no link to {{ $labels.peer }}."
          description: Messages for that node wait on disk. 'waybill status' shows the cause.
      - alert: WaybillPeerBehind
        expr: waybill_peer_lag_seconds > 300 and waybill_peer_connected == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.peer }} is over five minutes behind {{ $labels.instance }}."
          description: The link is up, but carries less than is sent.
      - alert: WaybillPeerLosingMessages
        expr: increase(waybill_peer_messages_dropped_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has dropped messages for {{ $labels.peer }}."
          description: Restore the link, or raise limits.outbox.
      - alert: WaybillReplicaDown
        expr: waybill_replica_connected == 0 and on (instance) waybill_replica_active == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no link to its replica {{ $labels.replica }}."
          description: The node stops serving if it loses the majority of its replicas. 'waybill replica list' shows the cause.
      - alert: WaybillBridgeFailing
        expr: waybill_bridge_problem == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The bridge {{ $labels.name }} of {{ $labels.instance }} has a problem."
          description: Run 'waybill status' for the cause.
      - alert: WaybillWebhookFailing
        expr: waybill_webhook_problem == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The webhook {{ $labels.name }} of {{ $labels.instance }} has a problem."
          description: Run 'waybill status' for the cause.
      - alert: WaybillLinkFailing
        expr: waybill_link_relay_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot relay proofs from the network {{ $labels.network }}."
          description: Exported assets stay locked until a node relays that network's answer. 'waybill status' shows the cause.
      - alert: WaybillNoQuorum
        expr: waybill_ledger_quorum == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The ledger has no quorum, as seen from {{ $labels.instance }}."
          description: Ops wait on disk, and ordinary messages go on.
      - alert: WaybillLedgerFailed
        expr: waybill_ledger_failed == 1
        labels: {severity: critical}
        annotations:
          summary: "The ledger has stopped on {{ $labels.instance }}."
          description: Run 'waybill status' for the cause.
      - alert: WaybillClockWrong
        expr: waybill_ledger_clock_wrong == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} is over a minute from the ledger's time."
          description: Check the machine's time synchronisation.
      - alert: WaybillDoubleSigning
        expr: delta(waybill_ledger_evidence[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: A validator has signed two different votes.
          description: Run 'waybill status' to see whose it is. Its key may be in use on two machines.
