package server

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"
)

func TestLoopbackConnectionsAreKeptAliveAndNotPaced(t *testing.T) {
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
	on, _ := unix.GetsockoptInt(int(file.Fd()), unix.SOL_SOCKET, unix.SO_KEEPALIVE)
	if idle, err := unix.GetsockoptInt(int(file.Fd()), unix.IPPROTO_TCP, unix.TCP_KEEPIDLE); on != 1 || idle != 15 {
		t.Errorf("keep-alive is %d, after %d s: %v", on, idle, err)
	}
}
