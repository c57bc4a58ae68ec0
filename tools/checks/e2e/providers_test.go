package e2e

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/checks/harness"
)

const providerClasses = "org.apache.kafka.common.config.provider."

func TestSecretsComeFromProviders(t *testing.T) {
	e := unstartedSecured(t, 1, nil, nil)
	b, secrets := e.Broker(1), filepath.Join(e.Dir, "secrets")
	e.writeFile("secrets", "admin="+string(passwordOf("admin"))+"\nann=pä:ss\nkeep=123456")
	e.writeFile("bob", "from-a-directory")
	b.Env = []string{"CAT_PASSWORD=from-a-variable"}
	written := "${file:" + secrets + ":admin}"
	providers := map[string]string{
		"config.providers": "file,dir,env", "config.providers.file.class": providerClasses + "FileConfigProvider",
		"config.providers.dir.class": providerClasses + "DirectoryConfigProvider", "config.providers.env.class": providerClasses + "EnvVarConfigProvider",
	}
	b.Settings["listener.name.plaintext.plain.sasl.jaas.config"] = plainEntry("admin") +
		fmt.Sprintf(` user_admin="%s" user_ann="${file:%s:ann}" user_bob="${dir:%s:bob}" user_cat="${env:CAT_PASSWORD}";`, written, secrets, e.Dir)
	if harness.DefaultKind() != harness.Kafka { // Kafka starts, and takes the placeholder for the password.
		e.ok(harness.StartZooKeeper(e.ctx, e.ZooKeeper...))
		e.blocksStartAndCheck(b, "sasl.jaas.config: A placeholder cannot be expanded")
		maps.Copy(b.Settings, providers)
		e.ok(b.Start(e.ctx))
	} else {
		maps.Copy(b.Settings, providers)
		e.ok(e.Start(e.ctx))
	}
	for user, password := range map[string]config.Secret{"admin": passwordOf("admin"), "ann": "pä:ss", "bob": "from-a-directory", "cat": "from-a-variable"} {
		must(e.logIn("PLAIN", user, password))(e)
	}
	_, err := e.logIn("PLAIN", "admin", config.Secret(written))
	e.assert(errors.Is(err, kerr.SaslAuthenticationFailed), "a login with the placeholder's text: %v", err)

	client := "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n" +
		`sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="admin" password="` + written + "\";\n"
	declared := "config.providers=file\nconfig.providers.file.class=" + providers["config.providers.file.class"] + "\n"
	configs := fmt.Sprintf("kafka-configs.sh --bootstrap-server %s --command-config %s", b.Addr, filepath.Join(e.Dir, "client"))
	e.writeFile("client", client)
	e.contains(e.shell("", "%s --describe --broker 1", configs).Stderr, "sasl.jaas.config: A placeholder cannot be expanded")
	e.writeFile("client", client+declared)
	e.writeFile("change", declared+"log.retention.ms=${file:"+secrets+":keep}\nmy.plugin.level=3")
	result := e.shell("", "%s --alter --broker 1 --add-config-file %s", configs, filepath.Join(e.Dir, "change"))
	equal(e, "the change", result, harness.Result{Stdout: "Completed updating config for broker 1.\n", Stderr: "Warning: my.plugin.level: No such setting.\n"})
	must(e.admin().CreateTopic(e.ctx, 1, 1, nil, "t"))(e)
	eventually(e, "the stored retention", true, func() bool {
		return strings.Contains(e.shell("", "%s --describe --topic t --all", configs).Stdout, " retention.ms=123456 ")
	})
	e.contains(e.output("", "%s --describe --broker 1", configs), "my.plugin.level=null sensitive=true")
}

// blocksStartAndCheck expects the broker to exit for a cause, and the check to fail for it too.
func (e *env) blocksStartAndCheck(b *harness.Broker, cause string) {
	e.Helper()
	e.ok(b.Launch(e.ctx))
	result := must(b.WaitForExit(e.ctx))(e)
	e.contains(result.Stderr, cause)
	check := e.shell("", "env %s zurau check %s", strings.Join(b.Env, " "), b.PropertiesFile())
	equal(e, "the statuses", [2]int{result.Status, check.Status}, [2]int{1, 1})
	e.contains(check.Stdout, cause)
}

func TestDroppedSettingsFailTheCheckOrTheStart(t *testing.T) {
	e := zurauCluster(t, 1)
	b := e.Broker(1)
	check := func(flags, cause string) {
		e.Helper()
		result := e.shell("", "zurau check %s %s", b.PropertiesFile(), flags)
		e.contains(result.Stdout, cause)
		equal(e, "the status of\n"+result.Stdout, result.Status, 1)
	}
	check("--override listeners=PLAINTEXT://:1", "The broker advertises "+b.Addr)
	e.ok(b.Stop(e.ctx))

	b.Env = []string{"ZURAU_AUTHORIZER_CLASS=kafka.security.authorizer.AclAuthorizer"}
	e.blocksStartAndCheck(b, "Did you mean ZURAU_AUTHORIZER_CLASS_NAME?")

	b.Env = []string{"KAFKA_NUM_PARTITONS=3"}
	stored := "kafka-configs.sh --zookeeper " + e.Connect() + " --alter --broker 1"
	e.output("", "%s --add-config principal.builder.class=com.example.Builder", stored)
	e.blocksStartAndCheck(b, "principal.builder.class (in /config/brokers/1): Zurau cannot run Java plug-ins.")
	e.output("", "%s --delete-config principal.builder.class", stored)

	delete(b.Settings, "listeners")
	b.Settings["host.name"], b.Settings["port"], _ = net.SplitHostPort(b.Addr)
	b.Settings["metric.reporters"] = "com.example.Reporter"
	e.ok(b.Start(e.ctx))
	equal(e, "the address", must(b.Registration(e.ctx))(e).Endpoints[0].Addr(), b.Addr)
	e.contains(b.Process().Stderr()+b.Process().Stdout(), "Did you mean KAFKA_NUM_PARTITIONS?")
	check("", "Would not work as in Kafka:\n  metric.reporters: ")
}
