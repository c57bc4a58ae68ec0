package server

import "golang.org/x/sys/unix"

// cork holds back packets that are not full, or lets them go. It is only an
// optimisation, so a failure is left for the write to report.
func (c *Conn) cork(on bool) {
	value := 0
	if on {
		value = 1
	}
	_ = c.raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_CORK, value) })
}

// sendUnpaced takes a listening socket's connections off the system's congestion control, which
// may be one that paces packets with a timer. Reno is the one that any user may choose.
func sendUnpaced(fd uintptr) {
	_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
}

// eachKeepAlive is off, which saves four system calls for each connection: they inherit keepAllAlive's options.
const eachKeepAlive = -1

// keepAllAlive has a listening socket's connections probe a silent peer, with Go's usual times.
func keepAllAlive(fd uintptr) {
	const seconds, probes = 15, 9
	_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
	for option, value := range map[int]int{unix.TCP_KEEPIDLE: seconds, unix.TCP_KEEPINTVL: seconds, unix.TCP_KEEPCNT: probes} {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, option, value)
	}
}
