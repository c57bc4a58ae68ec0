package harness

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// Ports come from below the ephemeral ranges of Linux and macOS, so that no
// outgoing connection takes the port of a server that is down.
const (
	firstPort = 12000
	lastPort  = 32000
	loopback  = "127.0.0.1"
)

// Ports holds reservations of TCP ports. A reservation is the UDP port of the
// same number, which other harnesses respect and which ends with this process.
// The zero value is ready, and safe for concurrent use.
type Ports struct {
	mu   sync.Mutex
	held []net.PacketConn
}

// Reserve returns the first of n consecutive free ports.
func (p *Ports) Reserve(n int) (int, error) {
	for range 1000 {
		first := firstPort + rand.IntN(lastPort-firstPort-n)
		var run Ports
		for len(run.held) < n && run.hold(first+len(run.held)) {
		}
		if len(run.held) == n {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.held = append(p.held, run.held...)
			return first, nil
		}
		run.Release()
	}
	return 0, errors.New("found no free port on loopback")
}

func (p *Ports) hold(port int) bool {
	addr := hostPort(loopback, port)
	token, err := net.ListenPacket("udp", addr)
	if err != nil {
		return false
	}
	probe, err := net.Listen("tcp", addr)
	if err != nil {
		_ = token.Close()
		return false
	}
	probe.Close()
	p.held = append(p.held, token)
	return true
}

// Release ends all reservations.
func (p *Ports) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, token := range p.held {
		_ = token.Close()
	}
	p.held = nil
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
