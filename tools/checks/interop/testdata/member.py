"""BOOTSTRAP GROUP TOPIC ASSIGNOR: Member.java on librdkafka."""
import signal
import sys

from confluent_kafka import Consumer, KafkaException, TopicPartition

bootstrap, group, topic, assignor = sys.argv[1:]
settings = {"bootstrap.servers": bootstrap, "group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False}
if assignor == "uniform":
    settings["group.protocol"] = "consumer"
else:
    settings.update({"partition.assignment.strategy": assignor, "session.timeout.ms": 6000, "heartbeat.interval.ms": 500})

stopped = []
signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))
consumer = Consumer(settings)
consumer.subscribe([topic])
while not stopped:
    following = {}
    # One record at a time: a rebalance within a batch of consume() may drop some of it.
    record = consumer.poll(0.2)
    while record is not None:
        if record.error() is None:
            print(f"record {record.partition()} {record.offset()} {record.value().decode()}\n", end="")
            following[record.partition()] = record.offset() + 1
        elif record.error().fatal():
            sys.exit(str(record.error()))
        record = consumer.poll(0)
    held = {p.partition for p in consumer.assignment()}
    offsets = [TopicPartition(topic, p, offset) for p, offset in following.items() if p in held]
    try:
        for p in consumer.commit(offsets=offsets, asynchronous=False) if offsets else []:
            if p.error is None:
                print(f"commit {p.partition} {p.offset}\n", end="")
    except KafkaException as e:
        print("not committed:", e, file=sys.stderr)
consumer.close()
