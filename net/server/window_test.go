package server

import (
	"io"
	"testing"
	"time"
)

func TestOnlyABulkSenderIsWaitedFor(t *testing.T) {
	for name, c := range map[string]struct {
		size, come, bytes int
		waits             bool
	}{
		"part of a window":          {5, 2, 64 << 10, true},
		"the whole window":          {5, 5, 64 << 10, false},
		"nothing new":               {5, 0, 64 << 10, false},
		"small requests":            {5, 2, 200, false},
		"two in flight":             {2, 1, 64 << 10, false},
		"more than a flush gathers": {5, 1, 300 << 10, false},
	} {
		w := window{size: c.size, lap: time.Hour}
		for i := range c.come {
			w.add(c.bytes, i+1)
		}
		if until := w.lingerUntil(); until.IsZero() == c.waits || time.Until(until) > maxLinger {
			t.Errorf("%s: it waits until %v", name, until)
		}
	}
}

func TestAClientThatFallsShortIsWaitedForOnce(t *testing.T) {
	w := window{size: 5, lap: time.Millisecond}
	w.add(64<<10, 1)
	w.flushed(1)
	if w.add(64<<10, 1); !w.lingerUntil().IsZero() {
		t.Error("the next lone request waits too")
	}
}

func TestAClientThatSendsByTheClockIsSeldomWaitedFor(t *testing.T) {
	for _, inFlight := range []int{3, 4, 7} {
		w, waits := window{lap: time.Millisecond}, 0
		for range 2000 {
			if w.add(16<<10, inFlight); !w.lingerUntil().IsZero() {
				waits++
				w.add(16<<10, inFlight+1) // the next comes whether or not there was a reply
			}
			w.flushed(inFlight)
		}
		if waits > 10 {
			t.Errorf("with %d in flight, %d flushes of 2,000 waited", inFlight, waits)
		}
	}
}

// The disk here serves one flush at a time. The client begins as two groups that take turns.
func TestRequestsThatTakeTurnsComeToShareAFlush(t *testing.T) {
	const inFlight = 5
	var held []Ticket
	flushes, groups := make(chan func(), inFlight), make(chan int, 1)
	go func() {
		for answer := range flushes {
			time.Sleep(2 * time.Millisecond)
			answer()
		}
	}()
	t.Cleanup(func() { close(flushes) })
	conn := start(t, roomy, 0, func(c *Conn, frame []byte) error {
		held = append(held, c.Reserve(len(frame)))
		c.OnFlush = func() {
			group := held
			if held = nil; len(group) == 0 {
				return
			}
			flushes <- func() {
				for _, ticket := range group {
					c.Fill(ticket, []byte{byte(len(group))})
				}
			}
			select {
			case groups <- len(group):
			default:
			}
		}
		return nil
	})()
	request, groupSize := framed(make([]byte, bulkBytes)), make([]byte, 1)
	send := func() {
		if _, err := conn.Write(request); err != nil {
			t.Fatal(err)
		}
	}
	receive := func() {
		if _, err := io.ReadFull(conn, groupSize); err != nil {
			t.Fatal(err)
		}
	}
	send()
	<-groups
	for range inFlight - 1 {
		send()
	}
	for inARow := 0; inARow < 4*inFlight; send() {
		receive()
		if inARow++; groupSize[0] != inFlight {
			inARow = 0
		}
	}
	for range inFlight {
		receive()
	}
	send() // alone, it is not waited for without end
	receive()
}
