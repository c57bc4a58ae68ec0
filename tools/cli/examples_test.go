package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The examples that reach a cluster run in the order of the help, at a test cluster's addresses.
func TestHelpExamplesWork(t *testing.T) {
	c := startTestCluster(t, 4, map[string]string{"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "super.users": "User:ANONYMOUS"})
	c.produce("a\n", "--topic paid --producer-property transactional.id=payments").exits(0)
	ours := strings.NewReplacer(
		"localhost:9092", c.Addrs()[0], "localhost:2181", c.ZooKeeperAddr(), " 1000000", " 1000", "echo hello | ", "", " < file", "",
		"kafka-console-consumer.sh", "kafka-console-consumer.sh --timeout-ms 50",
		"--dir backup", "--dir "+t.TempDir(), "g.offsets", writeFile(t, ""), "admin.properties", writeFile(t, "client.id=admin"),
		"offsets.json", writeFile(t, `{"partitions": [{"topic": "first", "partition": 0, "offset": 1}]}`),
		"topics.json", writeFile(t, `{"topics":[{"topic":"first"}]}`),
		"plan.json", writeFile(t, `{"partitions":[{"topic":"first","partition":0,"replicas":[1,2,3]}]}`))
	for _, cmd := range commands() {
		for _, example := range cmd.Examples {
			// The migration needs a ZooKeeper with authentication, and tokens a broker with it.
			if !strings.Contains(example, "localhost:") || cmd.Name == "zookeeper-security-migration" || cmd.Name == "delegation-tokens" {
				continue
			}
			line := ours.Replace(example)
			if strings.Contains(example, " abort ") {
				run(t, "", line).exits(1, "Could not find any open transactions starting at offset 550")
				continue
			}
			// One may depend on work that the one before has only begun.
			var last result
			eventually(t, func() bool {
				last = run(t, "key:value\n", line)
				return last.status == 0 && !strings.Contains(last.out, "Error:")
			}, func() string { return example + ":\n" + last.out + last.err })
		}
	}
}

func TestCommandsPageNamesRealFlagsAndProperties(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	page := manual(t)["../../docs/commands.md"]
	var flags []string
	for _, cmd := range commands() {
		for _, each := range append(cmd.Subcommands, cmd) {
			flags = append(flags, each.FlagNames()...)
		}
	}
	for _, flag := range regexp.MustCompile(`--[a-z][\w.-]*\w`).FindAllString(page, -1) {
		if !slices.Contains(flags, flag) && flag != "--print-metrics" { // The page says that it is missing.
			t.Errorf("no command has %s", flag)
		}
	}
	// A property that is read refuses a value that is none, where any other is ignored with a warning.
	lists := regexp.MustCompile(`The other properties are .*`).FindAllString(page, -1)
	for i, tool := range []string{"console-producer $B --topic t --producer-property", "console-consumer $B --topic t --group $KEY --max-messages 0 --consumer-property"} {
		for _, key := range regexp.MustCompile("`([a-z.]+)`").FindAllStringSubmatch(lists[i], -1) {
			// Each run has its own group, since a static member stays in one after its end.
			c.run(strings.ReplaceAll(tool, "$KEY", key[1]), key[1]+"=none-such").lacks("is ignored")
		}
	}
}
