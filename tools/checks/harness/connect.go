package harness

import "context"

// ConnectClasspath has Kafka Connect, its file connectors and MirrorMaker 2.
func ConnectClasspath(ctx context.Context) (string, error) {
	return Classpath(ctx,
		"org.apache.kafka:connect-runtime:"+KafkaVersion,
		"org.apache.kafka:connect-file:"+KafkaVersion,
		"org.apache.kafka:connect-mirror:"+KafkaVersion,
		LogBinding)
}
