import java.time.Duration;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * BOOTSTRAP GROUP PATTERN: a static member with Kafka 4's protocol. It prints the first
 * records that it gets as "TOPIC VALUE", commits them in a transaction, and stops.
 */
public class PatternMember {
    public static void main(String[] args) {
        Map<String, Object> reading = Map.of(
            "bootstrap.servers", args[0],
            "group.id", args[1],
            "group.protocol", "consumer",
            "group.instance.id", "static",
            "group.remote.assignor", "range",
            "client.rack", "rack",
            "auto.offset.reset", "earliest",
            "enable.auto.commit", false);
        Map<String, Object> writing = Map.of("bootstrap.servers", args[0], "transactional.id", args[1]);
        try (var consumer = new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer());
             var producer = new KafkaProducer<>(writing, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            consumer.subscribe(new SubscriptionPattern(args[2]));
            ConsumerRecords<String, String> records;
            do {
                records = consumer.poll(Duration.ofMillis(200));
            } while (records.isEmpty());
            records.forEach(r -> System.out.println(r.topic() + " " + r.value()));
            producer.beginTransaction();
            producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
            producer.commitTransaction();
        }
    }
}
