package quota

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zurau-mq/zurau/broker/config"
)

// set gives an entity below /config a producer quota, or none for 0.
func set(t *testing.T, q *Quotas, entity string, rate int) {
	t.Helper()
	values, apply := map[string]string{}, q.SetUser
	if rate > 0 {
		values["producer_byte_rate"] = strconv.Itoa(rate)
	}
	kind, path, _ := strings.Cut(entity, "/")
	if kind == "clients" {
		apply = q.SetClient
	}
	if err := apply(path, values); err != nil {
		t.Fatal(err)
	}
}

func quotas(t *testing.T) *Quotas {
	settings, err := config.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	return New(settings, nil)
}

func TestPrecedenceIsKafkas(t *testing.T) {
	order := []string{
		"users/a%20b/clients/c", "users/a%20b/clients/<default>", "users/a%20b",
		"users/<default>/clients/c", "users/<default>/clients/<default>", "users/<default>", "clients/c", "clients/<default>",
	}
	q := quotas(t)
	for i, entity := range order {
		set(t, q, entity, i+1)
	}
	for i, entity := range order {
		if burst := q.Produce.Burst("User:a b", "c"); burst != 10*(i+1) {
			t.Errorf("with %s set, the burst is %d", entity, burst)
		}
		set(t, q, entity, 0)
	}
	if q.Produce.Burst("User:a b", "c") != math.MaxInt32 || testing.AllocsPerRun(10, func() { q.Produce.Record("User:a", "c", 1<<30) }) != 0 {
		t.Error("a client without a quota is limited, or costs memory")
	}
}

func TestWhoSharesAnAllowance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := quotas(t)
		set(t, q, "users/a", 1000)
		set(t, q, "clients/<default>", 1000)
		for i, step := range []struct {
			user, client string
			bytes        int
			wait         time.Duration
		}{
			{"a", "x", 10_000, 0}, {"a", "y", 2_000, 2 * time.Second},
			{"b", "x", 10_000, 0}, {"b", "y", 10_000, 0}, {"c", "x", 500, 500 * time.Millisecond},
		} {
			if wait := q.Produce.Record("User:"+step.user, step.client, step.bytes); wait != step.wait {
				t.Errorf("step %d: waits %v", i, wait)
			}
		}
		set(t, q, "users/a", 2000)
		if q.Produce.Record("User:a", "x", 1) != 0 || q.Fetch.Record("User:b", "x", 1<<30) != 0 {
			t.Error("a raised quota, or the other direction, still throttles")
		}
	})
}

func TestAClientThatWaitsGetsItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := quotas(t)
		set(t, q, "clients/<default>", 1000)
		began := time.Now()
		for i := range 1000 {
			time.Sleep(q.Produce.Record("User:a", "steady", 500))
			q.Produce.Record("User:a", strconv.Itoa(i), 1)
		}
		if took := time.Since(began); took != 490*time.Second || len(q.Produce.paidUntil) > 200 {
			t.Errorf("500 seconds' worth took %v, and %d accounts are kept", took, len(q.Produce.paidUntil))
		}
	})
}

func TestWhatIsNotEnforcedIsNamed(t *testing.T) {
	err := quotas(t).SetClient("c", map[string]string{"request_percentage": "5", "consumer_byte_rate": "NaN"})
	if err == nil || !strings.Contains(err.Error(), "request_percentage") || !strings.Contains(err.Error(), "consumer_byte_rate") {
		t.Error(err)
	}
}
