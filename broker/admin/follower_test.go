package admin

import (
	"testing"
	"time"

	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkserver"
)

func TestNotificationsArePurgedAfterFifteenMinutes(t *testing.T) {
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, err := zkserver.Start(zkserver.Options{Addr: "127.0.0.1:0", Dir: t.TempDir()})
	check(err)
	defer func() { check(server.Close()) }()
	session, err := zkmeta.Connect(ctx, zkmeta.Options{Connect: server.Addr()})
	check(err)
	defer session.Close()
	check(session.UpdateConfig(ctx, BrokerEntity(1), func(map[string]string) error { return nil }))

	var f Follower
	for _, step := range []struct {
		after time.Duration
		left  int
	}{{14 * time.Minute, 1}, {16 * time.Minute, 0}} {
		check(f.purge(ctx, session, time.Now().Add(step.after)))
		names, err := session.Children(ctx, zkmeta.ConfigChangesPath)
		check(err)
		if len(names) != step.left {
			t.Fatalf("after %v there are %v", step.after, names)
		}
	}
}
