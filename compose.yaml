# `docker compose up --build`: Kafka on 127.0.0.1:9092, Triton on the CPU, and a worker.
name: rdvi

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]

  triton:
    <<: *confined
    build: {context: ., target: triton-cpu}
    shm_size: 256m
    restart: unless-stopped

  # Stores of the example notes. A store that is already in the volume stays.
  wiki:
    <<: *confined
    build: {context: ., target: worker}
    entrypoint: [sh, -ec]
    command:
      - |
        [ -f /wiki/zh.db ] || rdvi wiki import /opt/examples/notes.jsonl --lang zh --store /wiki/zh.db
        [ -f /wiki/en.db ] || rdvi wiki import /opt/examples/en/notes.jsonl --lang en --store /wiki/en.db
    volumes: ["wiki:/wiki"]

  # It waits for Kafka, Triton and the input topics by itself.
  worker:
    <<: *confined
    build: {context: ., target: worker}
    environment:
      RDVI_BROKER: kafka:19092
      RDVI_TRITON: triton:8001
      RDVI_WIKI: /wiki/zh.db,/wiki/en.db
    volumes: ["wiki:/wiki:ro"]
    depends_on:
      kafka: {condition: service_started}
      triton: {condition: service_started}
      wiki: {condition: service_completed_successfully}
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  kafka:
  wiki:
