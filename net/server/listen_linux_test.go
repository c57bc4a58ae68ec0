package server

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

func TestLoopbackConnectionsAreNotPaced(t *testing.T) {
	l, err := Listen(t.Context(), "localhost:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	client, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	accepted, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()
	file, err := accepted.(*net.TCPConn).File()
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close() //nolint:errcheck // a copy of the socket
	if name, err := unix.GetsockoptString(int(file.Fd()), unix.IPPROTO_TCP, unix.TCP_CONGESTION); name != "reno" {
		t.Errorf("the congestion control is %q, %v", name, err)
	}
}
