// Zurau is a ZooKeeper-coordinated Kafka broker and its tools, in one program.
package main

import (
	"os"

	"github.com/zurau-mq/zurau/tools/cli"
)

func main() { os.Exit(cli.Main()) }
