# Prometheus alert rules for one cluster whose brokers are scraped as job="zurau".
groups:
  - name: zurau
    rules:
      - alert: ZurauBrokerDown
        expr: up{job="zurau"} == 0 or zurau_broker_registered == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} is down or not registered in ZooKeeper."}
      - alert: ZurauNotOneController
        expr: sum(zurau_controller_active) != 1
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The cluster has {{ $value }} controllers."}
      - alert: ZurauOfflinePartitions
        expr: sum(zurau_controller_offline_partitions) > 0
        for: 30s
        labels: {severity: page}
        annotations: {summary: "{{ $value }} partitions have no leader."}
      - alert: ZurauWritesRefused
        expr: sum(zurau_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $value }} partitions have too few in-sync replicas for acks=all."}
      - alert: ZurauProducersRefused
        # A change of leader, and a topic that is about to be made, cause errors that producers get past.
        expr: |
          sum by (instance, error) (
            increase(kafka_network_requestmetrics_errors_total{request="Produce", error!~"NONE|NOT_LEADER_OR_FOLLOWER|UNKNOWN_TOPIC_OR_PARTITION"}[2m])
          ) > 0 and on (instance) up{job="zurau"}
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} keeps refusing writes with {{ $labels.error }}. Its log names the clients."}
      - alert: ZurauDiskFilling
        expr: zurau_log_directory_free_bytes / zurau_log_directory_size_bytes < 0.15
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.directory }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} free."}
      - alert: ZurauDiskFailed
        expr: zurau_log_offline_directories > 0 or zurau_log_stalled_directories > 0 or zurau_log_damaged > 0 or zurau_log_unreadable > 0
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} has a failed or stalled log directory, or a damaged or unreadable log."}
      - alert: ZurauDiskFull
        expr: increase(zurau_log_disk_full_total[5m]) > 0
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} refuses writes for lack of space."}
      - alert: ZurauUncleanElection
        expr: increase(zurau_controller_unclean_leader_elections_total[10m]) > 0
        labels: {severity: page}
        annotations: {summary: "A replica that may lack acknowledged records was made leader."}
      - alert: ZurauUnderReplicated
        expr: sum(zurau_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value }} partitions have a replica out of sync."}
      - alert: ZurauSlowDisk
        expr: histogram_quantile(0.99, rate(zurau_log_fsync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "p99 fsync time is over 250 ms on {{ $labels.instance }}."}
      - alert: ZurauTransactionsStuck
        expr: zurau_transactions_awaiting_markers > 0 unless on (instance) sum by (instance) (increase(zurau_transactions_total[5m])) > 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} cannot write the markers of decided transactions."}
      - alert: ZurauTransactionHanging
        expr: zurau_hanging_transaction_partitions > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} leads {{ $value }} partitions whose committed readers are stuck. Run kafka-transactions.sh find-hanging."}
      - alert: ZurauSlowZooKeeper
        expr: histogram_quantile(0.99, rate(zurau_zookeeper_request_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "ZooKeeper takes over a second to answer {{ $labels.instance }}."}
      - alert: ZurauOffsetCopiesAtLimit
        expr: zurau_group_offset_copy_refused_groups > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} keeps {{ $value }} groups' offsets out of ZooKeeper, because of offsets.zookeeper.copy.max.znodes."}
      - alert: ZurauGroupFallingBehind
        expr: max by (group, topic) (zurau_group_lag) > 10000 and max by (group, topic) (deriv(zurau_group_lag[10m])) > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.group }} is {{ $value }} offsets behind in {{ $labels.topic }}, and its lag is growing."}
