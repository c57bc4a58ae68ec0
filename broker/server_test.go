package broker

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
	"go.uber.org/goleak"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/zkmeta/zkserver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// expirer stands before ZooKeeper, and ends the session of one request in place of passing it on.
type expirer struct {
	target   string
	fatal    int32 // the number of that request
	requests atomic.Int32
}

func (e *expirer) listen(t *testing.T) (addr string, _ error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	var relays sync.WaitGroup
	t.Cleanup(func() { listener.Close(); relays.Wait() })
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { e.relay(client) })
		}
	})
	return listener.Addr().String(), nil
}

func (e *expirer) relay(client net.Conn) {
	server, err := net.Dial("tcp", e.target)
	if err != nil {
		client.Close()
		return
	}
	var replies sync.WaitGroup
	defer replies.Wait()
	defer server.Close()
	replies.Go(func() { _, _ = io.Copy(client, server); client.Close() })
	for handshake := true; ; handshake = false {
		var size [4]byte
		if _, err := io.ReadFull(client, size[:]); err != nil {
			return
		}
		if !handshake && e.requests.Add(1) == e.fatal {
			closeSession := []byte{0, 0, 0, 8, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xf5} // length, xid, opcode -11
			_, _ = server.Write(closeSession)
			replies.Wait() // ZooKeeper hangs up once the session is gone
			return
		}
		_, _ = server.Write(size[:])
		if _, err := io.CopyN(server, client, int64(binary.BigEndian.Uint32(size[:]))); err != nil {
			return
		}
	}
}

// startThrough starts a new cluster's broker behind e, and sees it become the
// controller. It returns how many requests the start took, and whether it began again.
func startThrough(t *testing.T, e *expirer) (requests int32, again bool, _ error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	log, logged := test.NewNullLogger()
	zookeeper, err := zkserver.Start(zkserver.Options{Addr: "127.0.0.1:0", Dir: t.TempDir(), Log: logrus.NewEntry(log)})
	if err != nil {
		return 0, false, err
	}
	defer func() { _ = zookeeper.Close() }()
	e.target = zookeeper.Addr()
	addr, err := e.listen(t)
	if err != nil {
		return 0, false, err
	}
	settings, err := config.New(map[string]string{
		"zookeeper.connect": addr, "listeners": "PLAINTEXT://127.0.0.1:0", "http.listener": "", "log.dirs": t.TempDir(),
	})
	if err != nil {
		return 0, false, err
	}
	s := New(Options{Config: settings, Log: log})
	if err := s.Start(ctx); err != nil {
		return 0, false, err
	}
	requests = e.requests.Load()
	_, err = s.Cluster().Await(ctx, func(c *metadata.Snapshot) bool { return c.ControllerID == s.ID() })
	if stopErr := s.Shutdown(ctx); err == nil {
		err = stopErr
	}
	again = slices.ContainsFunc(logged.AllEntries(), func(e *logrus.Entry) bool { return strings.Contains(e.Message, "starting again") })
	return requests, again, err
}

func TestStartOutlivesAnExpiryAtEachRequest(t *testing.T) {
	requests, again, err := startThrough(t, new(expirer))
	if err != nil || again {
		t.Fatalf("without an expiry: began again %v, error %v", again, err)
	}
	var starts sync.WaitGroup
	var restarts atomic.Int32
	for n := range requests {
		starts.Go(func() {
			_, again, err := startThrough(t, &expirer{fatal: n + 1})
			if err != nil {
				t.Errorf("expiry at request %d of %d: %v", n+1, requests, err)
			} else if again {
				restarts.Add(1)
			}
		})
	}
	starts.Wait()
	if restarts.Load() == 0 {
		t.Error("no start began again")
	}
}
