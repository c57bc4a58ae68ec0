package quota

import (
	"errors"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/config"
)

// rig is one broker's quotas.
type rig struct {
	*testing.T
	*Quotas
	live *config.Live
}

func pairs(text string) map[string]string {
	values := map[string]string{}
	for pair := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	return values
}

// withQuotas runs a test on a clock that stands still between its sleeps.
func withQuotas(t *testing.T, settings string, test func(rig)) {
	b, err := config.New(pairs(settings))
	if err != nil {
		t.Fatal(err)
	}
	live := config.NewLive(b)
	synctest.Test(t, func(t *testing.T) { test(rig{t, New(live, nil), live}) })
}

// store gives an entity below /config its settings.
func (r rig) store(entity, values string) {
	r.Helper()
	kind, path, _ := strings.Cut(entity, "/")
	if err := r.Setters()[kind](path, pairs(values)); err != nil {
		r.Fatal(err)
	}
}

func (r rig) bill(user, client string) *Bill {
	var b Bill
	b.Open(r.Quotas, "User:"+user, client)
	return &b
}

func (r rig) write(user, client string, bytes int) time.Duration {
	b := r.bill(user, client)
	b.Produced(bytes)
	return b.Settle()
}

func (r rig) waits(what string, got, want time.Duration) {
	r.Helper()
	if got != want {
		r.Errorf("%s: waits %v, want %v", what, got, want)
	}
}

func TestPrecedenceIsKafkas(t *testing.T) {
	order := []string{
		"users/a%20b/clients/c", "users/a%20b/clients/<default>", "users/a%20b",
		"users/<default>/clients/c", "users/<default>/clients/<default>", "users/<default>", "clients/c", "clients/<default>",
	}
	withQuotas(t, "quota.consumer.default=99", func(r rig) {
		for i, entity := range order {
			r.store(entity, "consumer_byte_rate="+strconv.Itoa(i+1))
		}
		for i, entity := range order {
			if room := r.bill("a b", "c").FetchRoom(); room != 10*(i+1) {
				r.Errorf("with %s set, the room is %d", entity, room)
			}
			r.store(entity, "")
		}
		if room := r.bill("a b", "c").FetchRoom(); room != 990 {
			r.Errorf("with only the file's default, the room is %d", room)
		}
	})
}

func TestABrokerWithoutQuotasPaysNothing(t *testing.T) {
	withQuotas(t, "", func(r rig) {
		var b Bill
		allocations := testing.AllocsPerRun(10, func() {
			b.Open(r.Quotas, "User:a", "c")
			b.Produced(1 << 30)
			b.Fetched(1 << 30)
			wait, refused := r.Connect("PLAINTEXT", false, netip.IPv6Loopback())
			if b.FetchRoom() != math.MaxInt32 || b.Mutate(1<<20, true) != nil || !b.Clock().IsZero() || b.Settle()+wait != 0 || refused {
				r.Error("a client is limited")
			}
		})
		if allocations != 0 {
			r.Errorf("%v allocations", allocations)
		}
	})
}

func TestWhoSharesAnAllowance(t *testing.T) {
	for _, byFile := range []bool{false, true} {
		withQuotas(t, map[bool]string{true: "quota.producer.default=1000"}[byFile], func(r rig) {
			r.store("users/a", "producer_byte_rate=1000")
			if !byFile {
				r.store("clients/<default>", "producer_byte_rate=1000")
			}
			r.waits("a user's burst", r.write("a", "x", 10_000), 0)
			r.waits("its other client", r.write("a", "y", 2_000), 2*time.Second)
			r.waits("a client's burst", r.write("b", "x", 10_000), 0)
			r.waits("another client", r.write("b", "y", 10_000), 0)
			r.waits("the first as another user", r.write("c", "x", 500), 500*time.Millisecond)
			r.store("users/a", "producer_byte_rate=2000")
			r.waits("a raised quota", r.write("a", "x", 1), 0)
			b := r.bill("b", "x")
			b.Fetched(1 << 30)
			r.waits("the other direction", b.Settle(), 0)
		})
	}
}

func TestAClientThatWaitsGetsItsRate(t *testing.T) {
	withQuotas(t, "quota.window.num=3 quota.window.size.seconds=2", func(r rig) {
		r.store("clients/<default>", "producer_byte_rate=1000")
		began := time.Now()
		for i := range 1000 {
			time.Sleep(r.write("a", "steady", 500))
			r.write("a", strconv.Itoa(i), 1)
		}
		if took := time.Since(began); took != 496*time.Second || len(r.produce.paidUntil) > 200 {
			r.Errorf("500 seconds' worth took %v, and %d accounts are kept", took, len(r.produce.paidUntil))
		}
	})
}

func TestRequestTime(t *testing.T) {
	withQuotas(t, "", func(r rig) {
		r.store("clients/c", "request_percentage=10 producer_byte_rate=1000")
		request := func(work, idle time.Duration) *Bill {
			b := r.bill("a", "c")
			time.Sleep(work - socketTime)
			since := b.Clock()
			time.Sleep(idle)
			b.Waited(since)
			return b
		}
		r.waits("a long poll", request(time.Millisecond, time.Hour).Settle(), 0)
		time.Sleep(time.Minute)
		r.waits("10.5 seconds' worth", request(1050*time.Millisecond, 0).Settle(), 500*time.Millisecond)
		r.waits("an hour's work", request(time.Hour, 0).Settle(), time.Second)
		b := request(time.Millisecond, 0)
		b.Produced(13_000)
		r.waits("the longer of two quotas", b.Settle(), 3*time.Second)
		r.waits("a second settlement", b.Settle(), 0)
		b = request(time.Millisecond, 0)
		b.ExemptTime()
		r.waits("an exempt request", b.Settle(), 0)
		time.Sleep(12 * time.Second)
		r.waits("once the windows have passed", request(time.Millisecond, 0).Settle(), 0)
		b = request(time.Millisecond, 0)
		afterwork := b.Afterwork()
		r.waits("a request whose work goes on", b.Settle(), 0)
		afterwork.Do(func() { time.Sleep(2 * time.Second) })
		r.waits("the request after that work", request(time.Millisecond, 0).Settle(), time.Second)
	})
}

func TestMutations(t *testing.T) {
	withQuotas(t, "controller.quota.window.num=5", func(r rig) {
		r.store("clients/<default>", "controller_mutation_rate=2")
		mutate := func(client string, partitions int, strict bool, want error, wait time.Duration) {
			r.Helper()
			b := r.bill("a", client)
			if err := b.Mutate(partitions, strict); !errors.Is(err, want) {
				r.Errorf("got %v, want %v", err, want)
			}
			r.waits(client, b.Settle(), wait)
		}
		mutate("strict", 30, true, nil, 0)
		mutate("strict", 1, true, kerr.ThrottlingQuotaExceeded, 10*time.Second)
		time.Sleep(10 * time.Second)
		mutate("strict", 1, true, nil, 0)
		mutate("permissive", 30, false, nil, 10*time.Second)
		mutate("permissive", 2, false, nil, 11*time.Second)
		r.store("clients/none", "controller_mutation_rate=0")
		mutate("none", 1, true, nil, 0)
		time.Sleep(time.Hour)
		mutate("none", 1, true, kerr.ThrottlingQuotaExceeded, time.Second)
	})
}

func TestConnectionRates(t *testing.T) {
	const settings = "listeners=A://127.0.0.1:1,PLAINTEXT://127.0.0.1:2 listener.security.protocol.map=A:PLAINTEXT,PLAINTEXT:PLAINTEXT "
	withQuotas(t, settings+"listener.name.a.max.connection.creation.rate=2", func(r rig) {
		// atOnce counts the connections that get in before one must wait.
		atOnce := func(listener, address string, want int, wantWait time.Duration, wantRefused bool) {
			r.Helper()
			for n := range 1000 {
				if wait, refused := r.Connect(listener, listener == "PLAINTEXT", netip.MustParseAddr(address)); wait > 0 || refused {
					if n != want || wait != wantWait || refused != wantRefused {
						r.Errorf("after %d: waits %v, refused: %t", n, wait, refused)
					}
					return
				}
			}
			if want != 1000 {
				r.Error("no limit")
			}
		}
		atOnce("A", "10.0.0.1", 20, 500*time.Millisecond, false)
		atOnce("PLAINTEXT", "10.0.0.1", 1000, 0, false)

		r.store("ips/<default>", "connection_creation_rate=4")
		r.store("ips/%3A%3A1", "connection_creation_rate=0")
		atOnce("PLAINTEXT", "::1", 0, time.Second, true)
		atOnce("PLAINTEXT", "10.0.0.1", 40, 250*time.Millisecond, true)
		atOnce("PLAINTEXT", "10.0.0.2", 40, 250*time.Millisecond, true)
		time.Sleep(time.Second)
		atOnce("PLAINTEXT", "10.0.0.2", 4, 250*time.Millisecond, true)
		r.store("ips/<default>", "")
		r.store("ips/%3A%3A1", "")

		time.Sleep(time.Minute)
		if err := r.live.SetBroker(config.ClusterDefault, pairs("max.connection.creation.rate=1 listener.name.plaintext.max.connection.creation.rate=5")); err != nil {
			r.Fatal(err)
		}
		atOnce("PLAINTEXT", "::1", 50, 200*time.Millisecond, false)
		atOnce("A", "::1", 10, time.Second, false)
	})
}

func TestWhatIsNotEnforcedIsNamed(t *testing.T) {
	withQuotas(t, "", func(r rig) {
		err := r.Setters()["clients"]("c", pairs("request_percentage=-5 consumer_byte_rate=NaN producer_byte_rate=1"))
		if err == nil || !strings.Contains(err.Error(), "request_percentage") || !strings.Contains(err.Error(), "consumer_byte_rate") {
			r.Error(err)
		}
		r.waits("the good quota beside them", r.write("a", "c", 11), time.Second)
	})
}
