"""BROKER TOPIC TOKEN_URL USER: sends a record with a token that librdkafka fetches itself."""
import sys

from confluent_kafka import Producer

broker, topic, url, user = sys.argv[1:]
producer = Producer({
    "bootstrap.servers": broker,
    "security.protocol": "sasl_plaintext",
    "sasl.mechanism": "OAUTHBEARER",
    "sasl.oauthbearer.method": "oidc",
    "sasl.oauthbearer.token.endpoint.url": url,
    "sasl.oauthbearer.client.id": user,
    "sasl.oauthbearer.client.secret": user + "-hunter2",
    "sasl.oauthbearer.extensions": "cluster=one",
})
producer.produce(topic, "librdkafka", on_delivery=lambda error, _: print(error or "ok"))
producer.flush(60)
