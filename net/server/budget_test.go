package server

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"time"
)

// sendSlowly sends a frame in ten pieces, one at each tick, and waits for its answer.
func sendSlowly(conn net.Conn, size int, tick time.Duration) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for piece := range slices.Chunk(framed(make([]byte, size)), size/10+1) {
		if _, err := conn.Write(piece); err != nil {
			return err
		}
		<-ticker.C
	}
	_, err := io.ReadFull(conn, make([]byte, 1))
	return err
}

func TestSlowSendersAreNotCutOffWhileOthersWait(t *testing.T) {
	t.Parallel()
	dial := start(t, roomy, 2<<20, echoFirstByte)
	var clients sync.WaitGroup
	for range 6 {
		conn := dial()
		clients.Go(func() {
			if err := sendSlowly(conn, 1<<20, 300*time.Millisecond); err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
}

func TestASenderThatOnlyTricklesGivesWay(t *testing.T) {
	t.Parallel()
	dial := start(t, roomy, 100<<10, echoFirstByte)
	trickler, done := dial(), make(chan error, 1)
	_ = trickler.SetDeadline(time.Now().Add(stallTime / 2))
	go func() {
		_, err := trickler.Write(framed(make([]byte, 8<<20))[:1<<20])
		for tick := time.Tick(10 * time.Millisecond); err == nil; <-tick {
			_, err = trickler.Write([]byte{0})
		}
		done <- err
	}()
	for honest := dial(); len(done) == 0; {
		if err := exchange(honest, make([]byte, 1<<20)); err != nil {
			t.Fatal(err)
		}
	}
	if errors.Is(<-done, os.ErrDeadlineExceeded) {
		t.Error("the trickling frame kept its share")
	}
}

func TestAConnectionThatWaitsBetweenFramesHoldsNoBudget(t *testing.T) {
	for name, beginWait := range map[string]func(*Conn){
		"muted":          func(c *Conn) { c.Mute(time.Hour) },
		"owing too much": func(c *Conn) { c.Reserve(maxOwed) },
	} {
		dial := start(t, roomy, 100<<10, func(c *Conn, frame []byte) error {
			c.Queue(frame[:1])
			beginWait(c)
			return nil
		})
		for range 3 {
			if err := exchange(dial(), make([]byte, 1<<20)); err != nil {
				t.Fatalf("beside connections that are %s: %v", name, err)
			}
		}
	}
}

func TestAFrameThatIsStuckInItsSessionDelaysNoOther(t *testing.T) {
	opts, stuck := Options{QueuedBytes: 100 << 10, AsideBytes: 8 << 20}, make(chan struct{})
	dial := startWith(t, opts, Listener{Open: serving(func(c *Conn, frame []byte) error {
		if frame[0] == 1 {
			stuck <- struct{}{}
			<-c.Context().Done()
		}
		return echoFirstByte(c, frame)
	})})
	if _, err := dial().Write(framed(bytes.Repeat([]byte{1}, 1<<20))); err != nil {
		t.Fatal(err)
	}
	<-stuck
	if err := exchange(dial(), make([]byte, 1<<20)); err != nil {
		t.Fatal(err)
	}
}

// stuckInFlush stands in for a connection whose client does not read its replies.
type stuckInFlush struct {
	conn   *Conn
	served bool
	stuck  chan<- struct{}
}

func (s *stuckInFlush) Serve([]byte) error { s.served = true; return nil }
func (s *stuckInFlush) Close()             {}
func (s *stuckInFlush) Flush() {
	if s.served {
		s.served = false
		s.stuck <- struct{}{}
		<-s.conn.Context().Done()
	}
}

func TestAHalfReadFrameBehindAStuckReplyDelaysNoOther(t *testing.T) {
	stuck := make(chan struct{})
	dial := startWith(t, Options{QueuedBytes: 1, AsideBytes: 8 << 20}, Listener{Open: func(c *Conn) (Session, error) {
		if c.Serial == 1 {
			return &stuckInFlush{conn: c, stuck: stuck}, nil
		}
		return serving(echoFirstByte)(c)
	}})
	if _, err := dial().Write(append(framed([]byte("x")), framed(make([]byte, 1<<20))[:24<<10]...)); err != nil {
		t.Fatal(err)
	}
	<-stuck
	other := dial()
	_ = other.SetDeadline(time.Now().Add(10 * time.Second))
	if err := exchange(other, make([]byte, 1<<20)); err != nil {
		t.Fatal(err)
	}
}

func TestAFrameThatIsGrantedAsItsConnectionClosesKeepsNothing(t *testing.T) {
	closed, cancel := context.WithCancel(t.Context())
	cancel()
	b := newBudget(10, 10)
	for range 100 {
		var s share
		if b.grow(closed, &s, 50) == nil {
			b.release(&s)
		}
		if b.overdraft != nil {
			t.Fatal("a closed connection keeps the right to overdraw")
		}
	}
}

func TestOnlySoMuchIsSetAside(t *testing.T) {
	b := newBudget(10, 10)
	var first, second, third, fourth share
	if !b.tryGrow(&first, 8) || !b.setAside(&first) || !b.tryGrow(&second, 8) || !b.tryGrow(&third, 50) {
		t.Fatal("there is no room for a frame in each pool and one that overdraws")
	}
	if b.setAside(&second) || b.tryGrow(&fourth, 3) {
		t.Error("a pool was exceeded")
	}
	if !b.tryGrow(&fourth, 2) {
		t.Error("the frame that overdraws holds up one that fits")
	}
	for _, s := range []*share{&first, &second, &third, &fourth} {
		b.release(s)
	}
	if b.queued.free != 10 || b.aside.free != 10 || b.overdraft != nil {
		t.Errorf("at the end %d and %d bytes are free", b.queued.free, b.aside.free)
	}
}

func TestStalledStrangersDoNotKeepALaterOneOut(t *testing.T) {
	t.Parallel()
	const frameBytes, crowd = strangerBytes / 2, 60
	conns := make(chan *Conn, crowd+1)
	dial := startWith(t, Options{}, Listener{Open: func(c *Conn) (Session, error) {
		c.Stranger, c.Limits.FrameBytes = true, frameBytes
		conns <- c
		return serving(echoFirstByte)(c)
	}})
	start := framed(make([]byte, frameBytes))[:20<<10]
	for range crowd {
		if _, err := dial().Write(start); err != nil {
			t.Fatal(err)
		}
	}
	strangers := (<-conns).server.strangers
	waiting := func() int {
		strangers.mu.Lock()
		defer strangers.mu.Unlock()
		return len(strangers.waiters)
	}
	for end := time.Now().Add(stallTime / 2); waiting() < crowd*2/3; time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("the strangers have not taken their whole shares at once")
		}
	}
	if err := exchange(dial(), make([]byte, 64<<10)); err != nil {
		t.Fatal(err)
	}
	if waiting() == 0 {
		t.Error("it waited for the whole crowd")
	}
}
