package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/tools/checks/harness/tlscases"
)

func TestJavasStoresThroughCheckBrokerAndTools(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), freePorts(t, 3)
	zurau := program(t, dir)
	t.Cleanup(func() {
		zurau("kafka-server-stop.sh")
		zurau("zookeeper-server-stop.sh")
	})
	all := tlscases.All(dir)
	named := func(name string) tlscases.Case {
		return all[slices.IndexFunc(all, func(c tlscases.Case) bool { return c.Name == name })]
	}
	lines := func(prefix string, settings tlscases.Settings) (text string) {
		for key, value := range settings {
			text += prefix + key + "=" + strings.ReplaceAll(value, "\n", " \\\n") + "\n\n"
		}
		return text + prefix + "ssl.endpoint.identification.algorithm=\n"
	}
	twoKeys, sha1 := named("one PKCS12 file with its authority as trusted"), named("SHA-1")
	server := writeFile(t, fmt.Sprintf(`broker.id=1
zookeeper.connect=127.0.0.1:%d
listeners=SSL://127.0.0.1:%d,OLD://127.0.0.1:%d
listener.security.protocol.map=SSL:SSL,OLD:SSL
inter.broker.listener.name=SSL
http.listener=
authorizer.class.name=kafka.security.authorizer.AclAuthorizer
super.users=User:CN=broker,OU=twin;User:CN=alice
ssl.enabled.protocols=TLSv1.2,TLSv1.1
`, port, port+1, port+2)+lines("listener.name.ssl.", twoKeys.Server)+lines("listener.name.old.", sha1.Server))
	zurau(fmt.Sprint("zookeeper-server-start.sh -daemon --port ", port)).prints("")
	zurau("zurau check "+server).exits(0, "TLSv1.1 are unsafe")
	zurau("zurau check "+server+" --override listener.name.ssl.ssl.endpoint.identification.algorithm=https").exits(1, "could not connect to this one at 127.0.0.1")
	zurau("kafka-server-start.sh -daemon " + server).prints("")

	create := func(port int, c tlscases.Case) result {
		client := writeFile(t, "security.protocol=SSL\n"+lines("", c.Client))
		return zurau(fmt.Sprintf("kafka-topics.sh --bootstrap-server 127.0.0.1:%d --create --topic t --command-config %s", port, client))
	}
	create(port+1, twoKeys).exits(0, "Created topic t.")
	create(port+2, sha1).exits(1)
	secured := fmt.Sprintf(" --bootstrap-server 127.0.0.1:%d --command-config %s --dir ", port+1, writeFile(t, "security.protocol=SSL\n"+lines("", twoKeys.Client)))
	sample, err := filepath.Abs("testdata/backup-1")
	check(t, err)
	zurau("zurau restore --topic plain --no-groups"+secured+sample).exits(0, "2 records")
	zurau("zurau backup --topic plain"+secured+t.TempDir()).exits(0, "2 new records")
	var log []byte
	eventually(t, func() bool {
		log, _ = os.ReadFile(filepath.Join(dir, "logs", "kafkaServer.out"))
		return strings.Contains(string(log), "is signed with SHA-1") && strings.Contains(string(log), "TLSv1.1 are unsafe")
	}, func() string { return string(log) })
}
