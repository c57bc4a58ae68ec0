package serve

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/broker/config"
)

func TestWrittenSettingsAreReadBackAlike(t *testing.T) {
	path := filepath.Join(t.TempDir(), "broker.properties")
	want := config.Properties{"http.password": "pä:ss", "sasl.plain.users.Jörg B": "密码😀", "a": `C:\u00e4\ud83d\ude00\`, "b": "=x\n#y", "c": ":${x}", "d": ""}
	if err := writeProperties(path, want); err != nil {
		t.Fatal(err)
	}
	if got, err := config.ReadProperties(path); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAZooCfgMayListThisNodeAlone(t *testing.T) {
	dynamic := filepath.Join(t.TempDir(), "zoo.cfg.dynamic")
	if err := os.WriteFile(dynamic, []byte("server.1=localhost:2888:3888:participant;0.0.0.0:7\nversion=100000000\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, row := range [][3]string{
		{"server.1", "localhost:2888:3888", "map[] <nil>"},
		{"server.0", "0.0.0.0:2888:3888;7", "map[clientPort:7] <nil>"},
		{"server.1", "[::1]:2888:3888;[::1]:7", "map[clientPort:7 clientPortAddress:[::1]] <nil>"},
		{"dynamicConfigFile", dynamic, "map[clientPort:7 clientPortAddress:0.0.0.0] <nil>"},
		{"server.1", "192.0.2.1:2888:3888", "is not this machine"},
		{"server.1", "localhost:2888:3888:observer", "must be HOST:PORT:PORT"},
	} {
		values := config.Properties{row[0]: row[1]}
		err := takeOwnServerLine(values)
		if got := fmt.Sprint(values, err); !strings.Contains(got, row[2]) {
			t.Errorf("%s: got %s", row[1], got)
		}
	}
}
