package harness

import (
	"context"
	"fmt"
)

// confluentKafka is PyPI's build of librdkafka. Debian's is too old for Kafka 4's group protocol.
const confluentKafka = "confluent-kafka==2.16.0"

// Python runs a script that may import confluent_kafka.
func Python(ctx context.Context, script string, args ...string) (Command, error) {
	return PythonWith(ctx, confluentKafka, append([]string{script}, args...)...)
}

// PythonWith runs Python with a package. pip fetches that once, from wherever its own settings say.
func PythonWith(ctx context.Context, requirement string, args ...string) (Command, error) {
	version, err := Command{Args: []string{"python3", "--version"}}.Output(ctx)
	if err != nil {
		return Command{}, err
	}
	dir, err := madeOnce(ctx, "python", requirement+" "+version, func(_, out string) (Command, error) {
		return Command{Args: []string{"python3", "-m", "pip", "install", "--quiet", "--only-binary", ":all:", "--target", out, requirement}}, nil
	})
	if err != nil {
		return Command{}, fmt.Errorf("fetching %s: %w", requirement, err)
	}
	return Command{Args: append([]string{"python3", "-u"}, args...), Env: []string{"PYTHONPATH=" + dir}}, nil
}
