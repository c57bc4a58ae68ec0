# Zurau's settings. The keys are Kafka's, and docs/settings.md lists them all.
# `zurau broker config.yaml` starts one broker from this file. `zurau dev` and
# scripts/start-cluster.sh read it too, and give each broker its own id, ports
# and directory. A commented line shows a default or an example.

zookeeper.connect: localhost:2181

# broker.id: 1                  # generated unless set
# broker.rack: zone-a
# log.dirs: [data/broker]

# Only this machine can connect until you say otherwise.
# listeners: PLAINTEXT://:9092
# advertised.listeners: PLAINTEXT://kafka1.example.com:9092
# http.listener: 127.0.0.1:8080 # metrics and the status page; "" for none

# num.partitions: 1
# log.retention.hours: 168
# auto.create.topics.enable: true

# With three brokers, topics get three replicas, and acks=all is answered once
# every in-sync replica, and at least two, has the records on disk.
# log.flush.before.ack: true

# log.level: info
# log.format: text
