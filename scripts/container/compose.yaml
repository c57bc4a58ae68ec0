# Three brokers and a ZooKeeper on one machine: docker compose -f scripts/container/compose.yaml up
# Clients on this machine use localhost:9092, and other containers broker-1:19092.
name: zurau

x-broker: &broker
  image: zurau
  pull_policy: never
  restart: unless-stopped
  depends_on: [zookeeper]
  mem_limit: 1g
  stop_grace_period: 2m
  healthcheck:
    test: [CMD, kafka-topics.sh, --bootstrap-server, "localhost:19092", --list]
    interval: 10s
    start_period: 1m

x-settings: &settings
  KAFKA_ZOOKEEPER_CONNECT: zookeeper:2181
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT
  KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3

services:
  zookeeper:
    image: zurau
    build: {context: ../.., dockerfile: scripts/Containerfile}
    restart: unless-stopped
    command: [zookeeper, --host, 0.0.0.0, --dir, /data/zookeeper]
    volumes: ["zookeeper:/data"]

  broker-1:
    <<: *broker
    environment:
      <<: *settings
      KAFKA_BROKER_ID: 1
      KAFKA_ADVERTISED_LISTENERS: INSIDE://broker-1:19092,HOST://localhost:9092
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:8080:8080"]
    volumes: ["broker-1:/data"]

  broker-2:
    <<: *broker
    environment:
      <<: *settings
      KAFKA_BROKER_ID: 2
      KAFKA_ADVERTISED_LISTENERS: INSIDE://broker-2:19092,HOST://localhost:9093
    ports: ["127.0.0.1:9093:9093", "127.0.0.1:8081:8080"]
    volumes: ["broker-2:/data"]

  broker-3:
    <<: *broker
    environment:
      <<: *settings
      KAFKA_BROKER_ID: 3
      KAFKA_ADVERTISED_LISTENERS: INSIDE://broker-3:19092,HOST://localhost:9094
    ports: ["127.0.0.1:9094:9094", "127.0.0.1:8082:8080"]
    volumes: ["broker-3:/data"]

volumes:
  zookeeper:
  broker-1:
  broker-2:
  broker-3:
