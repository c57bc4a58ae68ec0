# Blocks as people write them for Confluent's and Bitnami's images.
services:
  zookeeper:
    command: [zookeeper, --host, 0.0.0.0]

  confluent:
    environment:
      KAFKA_BROKER_ID: 1
      KAFKA_ZOOKEEPER_CONNECT: zookeeper:2181/confluent
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT,SSL:SSL
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://confluent:29092,PLAINTEXT_HOST://localhost:9092,SSL://confluent:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_CONFLUENT_SUPPORT_METRICS_ENABLE: "false"
      KAFKA_JMX_PORT: 9101
      KAFKA_JMX_HOSTNAME: localhost
      KAFKA_LOG4J_LOGGERS: kafka.controller=INFO
      KAFKA_SSL_KEYSTORE_FILENAME: kafka.keystore.jks
      KAFKA_SSL_KEYSTORE_CREDENTIALS: password
      KAFKA_SSL_KEY_CREDENTIALS: password
    command: [bash, -c, "echo starting && exec /etc/confluent/docker/run"]
    volumes: ["confluent:/var/lib/kafka/data", "certs:/etc/kafka/secrets"]
    healthcheck:
      test: [CMD-SHELL, "cub kafka-ready -b localhost:9092 1 20 && kafka-topics --bootstrap-server confluent:29092 --list"]

  bitnami:
    environment:
      ALLOW_PLAINTEXT_LISTENER: "yes"
      KAFKA_ENABLE_KRAFT: "no"
      KAFKA_CFG_ZOOKEEPER_CONNECT: zookeeper:2181/bitnami
    volumes: ["bitnami:/bitnami"]
    healthcheck:
      test: [CMD, /opt/bitnami/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]

  secured:
    environment:
      KAFKA_CFG_ZOOKEEPER_CONNECT: zookeeper:2181/secured
      KAFKA_CFG_LISTENERS: INTERNAL://:9094,SASL_SSL://:9092
      KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
      KAFKA_CFG_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CFG_SASL_MECHANISM_INTER_BROKER_PROTOCOL: SCRAM-SHA-512
      KAFKA_INTER_BROKER_USER: peer
      KAFKA_INTER_BROKER_PASSWORD_FILE: /opt/bitnami/kafka/config/certs/password
      KAFKA_CLIENT_USERS: Alice,bob
      KAFKA_CLIENT_PASSWORDS: first,second
      KAFKA_CERTIFICATE_PASSWORD: hunter2
    volumes: ["secured:/bitnami/kafka", "certs:/opt/bitnami/kafka/config/certs"]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/localhost/9092"]
