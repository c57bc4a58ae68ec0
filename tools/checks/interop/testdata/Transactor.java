import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * BOOTSTRAP NAME: with NAME as topic, group and transactional id, transaction N writes N to three
 * partitions and commits the offset N + 1. Every fourth try is aborted. It ends at an error that
 * an abort does not mend, and between transactions once its input has anything to read.
 */
public class Transactor {
    public static void main(String[] args) throws Exception {
        var name = args[1];
        var text = new StringSerializer();
        var unused = new StringDeserializer();
        try (var producer = new KafkaProducer<>(Map.<String, Object>of("bootstrap.servers", args[0], "transactional.id", name), text, text);
             var consumer = new KafkaConsumer<>(Map.<String, Object>of("bootstrap.servers", args[0], "group.id", name), unused, unused)) {
            producer.initTransactions();
            for (int next = 0, tries = 0; System.in.available() == 0; tries++) {
                producer.beginTransaction();
                try {
                    for (int partition = 0; partition < 3; partition++) {
                        producer.send(new ProducerRecord<>(name, partition, null, Integer.toString(next)));
                    }
                    producer.sendOffsetsToTransaction(Map.of(new TopicPartition(name, 0), new OffsetAndMetadata(next + 1)), consumer.groupMetadata());
                    if (tries % 4 == 3) {
                        producer.flush();
                        producer.abortTransaction();
                    } else {
                        producer.commitTransaction();
                        System.out.println("committed " + next++);
                    }
                } catch (KafkaException e) {
                    e.printStackTrace();
                    producer.abortTransaction();
                }
                Thread.sleep(10);
            }
        }
    }
}
