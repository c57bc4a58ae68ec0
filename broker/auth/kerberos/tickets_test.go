package kerberos

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestTicketsAreRenewedAndOutlastTheKDC(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches atomic.Int32
		var down atomic.Bool
		ts := tickets{log: quietLog(), held: map[Service]*holding{}, fetch: func(Service, bool) (*ticket, error) {
			if fetches.Add(1); down.Load() {
				time.Sleep(5 * time.Second)
				return nil, errors.New("the KDC is down")
			}
			return &ticket{from: time.Now(), until: time.Now().Add(10 * time.Hour)}, nil
		}}
		use := func(after time.Duration, accepted bool, wantFetches int32) *ticket {
			t.Helper()
			time.Sleep(after)
			began := time.Now()
			got := must(ts.get(t.Context(), Service{}))
			if synctest.Wait(); accepted {
				ts.confirm(Service{})
			}
			if fetches.Load() != wantFetches || time.Since(began) > 0 {
				t.Fatalf("%d fetches, want %d; the login waited for %s", fetches.Load(), wantFetches, time.Since(began))
			}
			return got
		}
		first := use(0, true, 1)
		use(7*time.Hour, true, 1)
		use(90*time.Minute, true, 2)
		if use(time.Second, false, 2) == first {
			t.Error("the renewed ticket is not used")
		}
		use(2*time.Second, true, 3) // the server has not accepted it

		down.Store(true)
		use(9*time.Hour, true, 4)
		use(time.Second, true, 4)
		time.Sleep(time.Hour)
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantError(t, errOf(ts.get(impatient, Service{})), "the KDC has not answered")
		for range 100 {
			wantError(t, errOf(ts.get(t.Context(), Service{})), "the KDC is down")
		}
		down.Store(false)
		use(longestPause, true, 6)
	})
}

func TestUnusedTicketsAreKeptFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		ts := tickets{log: quietLog(), held: map[Service]*holding{}, fetch: func(Service, bool) (*ticket, error) {
			if down.Load() {
				return nil, errors.New("the KDC is down")
			}
			return &ticket{from: time.Now(), until: time.Now().Add(time.Hour)}, nil
		}}
		ts.expect(Service{})
		go ts.keepFresh(t.Context())
		time.Sleep(3 * time.Hour)
		down.Store(true)
		time.Sleep(10 * time.Minute)
		if _, err := ts.get(t.Context(), Service{}); err != nil {
			t.Error(err)
		}
	})
}
