import java.io.FileReader;
import java.io.IOException;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * BOOTSTRAP GROUP TOPIC ASSIGNOR: a member of a group until SIGTERM. It prints
 * "record PARTITION OFFSET VALUE" and, once a commit is acknowledged, "commit PARTITION OFFSET".
 */
public class Member {
    public static void main(String[] args) throws IOException {
        var settings = new Properties();
        var login = System.getenv("ZURAU_INTEROP_LOGIN");
        if (login != null) settings.load(new FileReader(login));
        settings.putAll(Map.of(
            "bootstrap.servers", args[0],
            "group.id", args[1],
            "auto.offset.reset", "earliest",
            "enable.auto.commit", false));
        if (args[3].equals("uniform")) {
            settings.put("group.protocol", "consumer");
        } else {
            var assignor = Map.of("range", RangeAssignor.class, "cooperative-sticky", CooperativeStickyAssignor.class).get(args[3]);
            settings.putAll(Map.of("partition.assignment.strategy", assignor.getName(), "session.timeout.ms", 6000, "heartbeat.interval.ms", 500));
        }

        var running = new AtomicBoolean(true);
        var closed = new CompletableFuture<Void>();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            running.set(false);
            closed.join();
        }));

        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(args[2]));
            while (running.get()) {
                var next = new HashMap<TopicPartition, OffsetAndMetadata>();
                for (var r : consumer.poll(Duration.ofMillis(200))) {
                    System.out.println("record " + r.partition() + " " + r.offset() + " " + r.value());
                    next.put(new TopicPartition(r.topic(), r.partition()), new OffsetAndMetadata(r.offset() + 1, r.leaderEpoch(), ""));
                }
                if (next.isEmpty()) continue;
                try {
                    consumer.commitSync(next);
                    next.forEach((p, o) -> System.out.println("commit " + p.partition() + " " + o.offset()));
                } catch (CommitFailedException | RebalanceInProgressException | TimeoutException e) {
                    System.err.println("not committed: " + e);
                }
            }
        } finally {
            closed.complete(null);
        }
    }
}
