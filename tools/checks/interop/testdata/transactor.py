"""Transactor.java on librdkafka."""

import itertools
import select
import sys

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

bootstrap, name = sys.argv[1:]
# Closing idle connections wakes a send_offsets_to_transaction that waits for a dead broker: see docs/transactions.md.
producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": name, "connections.max.idle.ms": 2000})
consumer = Consumer({"bootstrap.servers": bootstrap, "group.id": name})


def insist(call, *args):
    while True:
        try:
            return call(*args)
        except KafkaException as e:
            if not e.args[0].retriable():
                raise


insist(producer.init_transactions)
number = 0
for tries in itertools.count():
    if select.select([sys.stdin], [], [], 0.01)[0]:
        break
    producer.begin_transaction()
    try:
        for partition in range(3):
            producer.produce(name, str(number), partition=partition)
        insist(producer.send_offsets_to_transaction, [TopicPartition(name, 0, number + 1)], consumer.consumer_group_metadata())
        if tries % 4 == 3:
            producer.flush()
            insist(producer.abort_transaction)
        else:
            insist(producer.commit_transaction)
            print("committed", number, flush=True)
            number += 1
    except KafkaException as e:
        print(e, file=sys.stderr)
        insist(producer.abort_transaction)
consumer.close()
