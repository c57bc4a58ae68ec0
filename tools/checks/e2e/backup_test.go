package e2e

import (
	"fmt"
	"testing"
)

func TestBackupAndRestoreNeedOnlyTheManualsRights(t *testing.T) {
	e := secured(t, []string{"admin", "saver", "restorer"}, nil)
	as := func(user string) string {
		return fmt.Sprintf("--bootstrap-server %s --command-config %s", e.Broker(1).Addr, e.plainProperties(user))
	}
	admin := fmt.Sprintf("--bootstrap-server %s --topic t", e.Broker(1).Addr)
	e.output("", "kafka-topics.sh %s --create --topic t", as("admin"))
	for _, grant := range []string{
		"User:saver --topic t --operation Read --operation DescribeConfigs",
		"User:saver --group g --operation Describe",
		"User:restorer --topic copy --operation Create --operation Write --operation Read --operation DescribeConfigs --operation AlterConfigs",
		"User:restorer --group g --operation Read",
	} {
		e.output("", "kafka-acls.sh %s --add --allow-principal %s", as("admin"), grant)
	}
	e.output("a\nb\n", "kafka-console-producer.sh %s --producer.config %s", admin, e.plainProperties("admin"))
	e.output("", "kafka-console-consumer.sh %s --consumer.config %s --group g --from-beginning --max-messages 1", admin, e.plainProperties("admin"))
	e.contains(e.output("", "zurau backup %s --dir %s/backup", as("saver"), e.Dir), "2 new records, 1 position")
	e.contains(e.shell("", "zurau restore %s --dir %s/backup --as copy", as("saver"), e.Dir).Stderr, "TOPIC_AUTHORIZATION_FAILED")
	for _, present := range []string{"of which 0", "of which 2"} {
		out := e.output("", "zurau restore %s --dir %s/backup --as copy", as("restorer"), e.Dir)
		e.contains(out, present)
		e.contains(out, "group 'g'")
	}
}
