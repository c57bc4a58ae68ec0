package cli

import "testing"

func TestPatternsLookAheadAsInJava(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	for _, topic := range []string{"kept", "test-a"} {
		c.create(topic, 1)
		c.produce(topic+"\n", "--topic "+topic).exits(0)
	}
	const pattern = "^(?!test|__).*"
	c.run("topics $B --list --topic", pattern).prints("kept\n")
	c.run("get-offsets $B --offsets 1 --max-wait-ms 5 --topic", pattern).prints("kept:0:1\n")
	for _, group := range []string{"", " --group g"} {
		if got := c.run("console-consumer $B --from-beginning --max-messages 1"+group+" --include", pattern).exits(0).out; got != "kept\n" {
			t.Errorf("%q read %q", group, got)
		}
	}
}

func TestOptionsThatNameKafkasOwnClasses(t *testing.T) {
	c := startTestCluster(t, 1, nil)
	c.create("t", 1)
	c.produce("a\n", "--topic t --line-reader kafka.tools.ConsoleProducer$LineMessageReader").exits(0)
	c.produce("a\n", "--topic t --line-reader my.LineMessageReader").exits(1, "Java plug-ins")
	c.run("acls $Z --list --authorizer kafka.security.authorizer.AclAuthorizer").exits(0)
	c.run("reassign-partitions $B --verify --reassignment-json-file", writeFile(t, `{"partitions":[{"topic":"t","partition":0,"replicas":[1],"weight":1}]}`)).
		exits(0, "t-0 is completed", `unknown field "weight"`)
}
