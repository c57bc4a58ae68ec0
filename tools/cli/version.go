package cli

import "runtime"

// version is set when linking: -X github.com/zurau-mq/zurau/tools/cli.version=1.0.0
var version = "dev"

func versionCommand() command {
	return command{
		name:     "version",
		summary:  "Print the version.",
		examples: []string{"zurau version"},
		run:      printVersion,
	}
}

func printVersion(c *call) error {
	c.printf("zurau %s (Kafka 3.9 protocol, %s, %s/%s)\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
