package admin

import (
	"slices"
	"testing"
	"time"

	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkserver"
)

func TestNotificationsArePurgedAfterFifteenMinutes(t *testing.T) {
	ctx := t.Context()
	session, check := connect(t)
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

func TestUserDeletedBetweenSessionsLosesItsSettings(t *testing.T) {
	ctx := t.Context()
	session, check := connect(t)
	check(session.UpdateConfig(ctx, "users/alice", func(values map[string]string) error {
		values["SCRAM-SHA-256"] = "credential"
		return nil
	}))
	var applied []int
	f := Follower{Apply: map[string]func(string, map[string]string) error{zkmeta.UserConfigs: func(_ string, values map[string]string) error {
		applied = append(applied, len(values))
		return nil
	}}}
	check(f.attach(ctx, session))
	check(session.Delete(ctx, "/config/users/alice", zkmeta.AnyVersion)) // its notification has been purged
	check(f.attach(ctx, session))
	check(f.attach(ctx, session))
	if !slices.Equal(applied, []int{1, 0}) {
		t.Fatalf("alice was given %v settings", applied)
	}
}

// connect returns a session with a new ZooKeeper, and what fails the test on an error.
func connect(t *testing.T) (*zkmeta.Session, func(error)) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, err := zkserver.Start(zkserver.Options{Addr: "127.0.0.1:0", Dir: t.TempDir()})
	check(err)
	t.Cleanup(func() { check(server.Close()) })
	session, err := zkmeta.Connect(t.Context(), zkmeta.Options{Connect: server.Addr()})
	check(err)
	t.Cleanup(session.Close)
	return session, check
}
