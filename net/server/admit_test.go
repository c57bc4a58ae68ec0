package server

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

func TestIdleClientsMakeRoomForBrokersAndForALoweredLimit(t *testing.T) {
	var total atomic.Int64
	total.Store(3)
	log := testLog(t)
	s := New(Options{Log: log, Slots: NewSlots(100, 1, log), Limits: func() Limits { return Limits{Connections: int(total.Load()), PerAddress: 100} }})
	t.Cleanup(s.Close)
	listen := func(betweenBrokers bool) string {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		s.Serve(Listener{Listener: l, Open: serving(echoFirstByte), BetweenBrokers: betweenBrokers})
		return l.Addr().String()
	}
	clients, brokers := listen(false), listen(true)
	expect := func(what string, conn net.Conn, open bool) {
		t.Helper()
		if open {
			if err := exchange(conn, []byte{1}); err != nil {
				t.Fatalf("%s: %v", what, err)
			}
		} else if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("%s is not closed: %v", what, err)
		}
	}
	dial := func(address string) net.Conn {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		expect("a new connection", conn, true)
		return conn
	}
	first, second, third := dial(clients), dial(clients), dial(clients)
	expect("the first client", first, true)
	broker := dial(brokers)
	expect("the client idle longest", second, false)
	expect("the third client", third, true)

	total.Store(2)
	s.Shed()
	expect("the client idle longest now", first, false)
	expect("the last client", third, true)
	expect("the broker", broker, true)
}
