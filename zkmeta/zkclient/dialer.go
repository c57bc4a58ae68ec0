package zkclient

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/zurau-mq/zurau/broker/common/wait"
)

const (
	firstBackoff = 10 * time.Millisecond
	maxBackoff   = 500 * time.Millisecond
	// firstTimeout bounds the first try to connect and shake hands. It is short because
	// Apache ZooKeeper never answers a client that connects while it is starting.
	// It doubles with each round in which it runs out, so a slow server is reached too.
	firstTimeout = time.Second
	// stableAfter is how long a connection must last to reset the backoff and the timeout.
	stableAfter = time.Second
	// maxHandshake is far above the 37 bytes of ZooKeeper's first reply.
	maxHandshake = 256
	opSetWatches = 101
)

var (
	errNoAnswer     = errors.New("no answer")
	errNotZooKeeper = errors.New("refused the handshake (is it ZooKeeper, and do both sides agree on TLS?)")
	errHungUp       = errors.New("refused the handshake (is it ZooKeeper, has it a quorum, and do both sides agree on TLS?)")
)

// dialer connects for the client library, in place of the library's own host
// provider and dialer. It tries every address of every server, and pauses only
// briefly between rounds. Once ctx has ended it makes no further attempt, so
// the library cannot silently replace an expired session.
type dialer struct {
	ctx       context.Context
	addresses *addresses
	tls       func(host, ip string) *tls.Config
	login     Login
	// sessionTimeout bounds the time that one round may spend on the servers.
	sessionTimeout time.Duration
	failures       failures
	// zxid is the highest that a server's reply has named.
	zxid atomic.Int64
	// paused is raised when the library has learnt that ctx has ended.
	paused wait.Signal
	// onRoundFailed is called when every address has failed once more.
	onRoundFailed func()
	// onRewatched is called when the library has asked for its watches again.
	onRewatched func()

	// Only the library's connecting goroutine touches these.
	rounds         int           // begun since the last stable connection
	timeout        time.Duration // for one dial and handshake
	current        endpoint
	lost           endpoint // of the last connection that was established
	established    time.Time
	handshakeTimer *time.Timer
	socket         *socket
}

// Init, Len, Next and Connected implement zk.HostProvider. The library only logs
// the server that Next returns: dial chooses the address.
func (d *dialer) Init([]string) error { return nil }

func (d *dialer) Len() int { return len(d.addresses.servers) }

func (d *dialer) Next() (server string, pause bool) {
	// Only while it pauses does the library notice that it was closed.
	pause = d.ctx.Err() != nil
	if pause {
		d.paused.Raise()
	}
	return "ZooKeeper", pause
}

func (d *dialer) Connected() {
	d.handshakeTimer.Stop()
	d.established, d.lost = time.Now(), d.current
	d.failures.clear()
}

func (d *dialer) dial(network, _ string, _ time.Duration) (net.Conn, error) {
	d.hangUp()
	d.prepareAttempt()
	conn, err := d.connect(network)
	if err != nil {
		d.recordFailure(d.current, err)
		return nil, err
	}
	sock := &socket{Conn: conn, dialer: d, endpoint: d.current, in: bufio.NewReaderSize(conn, 32<<10)}
	if err := d.beginLogin(sock); err != nil {
		conn.Close()
		d.recordFailure(d.current, err)
		return nil, err
	}
	sock.release = context.AfterFunc(d.ctx, func() { conn.Close() })
	silence := d.noAnswer()
	d.handshakeTimer = time.AfterFunc(d.timeout, func() {
		d.recordFailure(sock.endpoint, silence)
		conn.Close()
	})
	d.socket = sock
	return sock, nil
}

// beginLogin comes before the handshake and its timer, since it may have to wait for a KDC.
func (d *dialer) beginLogin(sock *socket) (err error) {
	if d.login == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(d.ctx, d.sessionTimeout)
	defer cancel()
	host, _, _ := net.SplitHostPort(d.current.server)
	ip, _, _ := net.SplitHostPort(d.current.address)
	if sock.login.exchange, sock.login.first, err = d.login(ctx, host, ip); err != nil {
		return d.current.loginFailure(err)
	}
	return nil
}

// prepareAttempt starts a new round if one is due, after a pause if the last one failed.
func (d *dialer) prepareAttempt() {
	if !d.established.IsZero() && time.Since(d.established) > stableAfter {
		d.rounds = 0
	}
	d.established = time.Time{}
	switch {
	case d.rounds == 0:
		d.timeout = firstTimeout
	case !d.addresses.roundIsOver():
		return
	default:
		d.onRoundFailed()
		if d.failures.anyTimedOut() {
			// The library itself gives a connection up after two thirds of the session.
			d.timeout = max(min(2*d.timeout, d.sharePerServer(), d.sessionTimeout*2/3), firstTimeout)
		}
		_ = wait.Sleep(d.ctx, min(firstBackoff<<min(d.rounds-1, 10), maxBackoff))
	}
	d.rounds++
	d.addresses.startRound(d.current)
}

func (d *dialer) sharePerServer() time.Duration {
	return max(d.sessionTimeout/time.Duration(d.Len()), firstTimeout)
}

// connect opens a connection to the next address of the round.
func (d *dialer) connect(network string) (conn net.Conn, err error) {
	resolving, stop := context.WithTimeout(d.ctx, d.sharePerServer())
	defer stop()
	d.current, err = d.addresses.next(resolving, d.lost)
	if err != nil {
		return nil, err
	}
	dial := new(net.Dialer).DialContext
	if d.tls != nil {
		host, _, _ := net.SplitHostPort(d.current.server)
		ip, _, _ := net.SplitHostPort(d.current.address)
		config := d.tls(host, ip).Clone()
		config.ServerName = host // or it would be the address
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	ctx, cancel := context.WithTimeout(d.ctx, d.timeout)
	defer cancel()
	conn, err = dial(ctx, network, d.current.address)
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		err = d.noAnswer()
	}
	return conn, err
}

func (d *dialer) noAnswer() error {
	return fmt.Errorf("%w from %s within %v", errNoAnswer, d.current.address, d.timeout)
}

// hangUp releases the last connection, which the library leaves open after an expiry.
func (d *dialer) hangUp() {
	if d.socket != nil {
		d.handshakeTimer.Stop()
		d.socket.release()
		d.socket.Close()
		d.socket = nil
	}
}

// recordFailure notes why an endpoint does not work, unless the dialer itself closed the connection.
func (d *dialer) recordFailure(at endpoint, cause error) {
	if !errors.Is(cause, net.ErrClosed) && d.ctx.Err() == nil {
		d.failures.set(at, cause)
	}
}

// failures has the latest failure of each endpoint since the last connection.
type failures struct {
	mu     sync.Mutex
	causes map[endpoint]error
}

func (f *failures) set(at endpoint, cause error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.causes == nil {
		f.causes = map[endpoint]error{}
	}
	delete(f.causes, endpoint{server: at.server}) // The name may have resolved since.
	f.causes[at] = cause
}

func (f *failures) clear() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.causes = nil
}

func (f *failures) list() []error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.causes))
}

func (f *failures) anyTimedOut() bool {
	return slices.ContainsFunc(f.list(), func(cause error) bool { return errors.Is(cause, errNoAnswer) })
}

// allPermanent reports whether waiting cannot help: each endpoint is another
// kind of server, or does not accept this client's TLS or login.
func (f *failures) allPermanent() bool {
	causes := f.list()
	return len(causes) > 0 && !slices.ContainsFunc(causes, func(cause error) bool {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](cause)
		_, plaintext := errors.AsType[tls.RecordHeaderError](cause)
		op, _ := errors.AsType[*net.OpError](cause)
		alert := op != nil && op.Op == "remote error"
		return !untrusted && !plaintext && !alert && !errors.Is(cause, errNotZooKeeper) && !errors.Is(cause, ErrLogin)
	})
}

// String has all causes on one line.
func (f *failures) String() string {
	var texts []string
	for _, cause := range f.list() {
		texts = append(texts, cause.Error())
	}
	if texts == nil {
		return errNoAnswer.Error()
	}
	slices.Sort(texts)
	return strings.Join(slices.Compact(texts), "; ")
}

// socket is one connection as the library sees it.
type socket struct {
	net.Conn
	dialer   *dialer
	endpoint endpoint
	in       *bufio.Reader
	tunnel   tunnel
	login    pendingLogin
	frame    io.Reader // gives the reply that is being read
	release  func() bool
	// answered is set once the server has begun a reply that can be ZooKeeper's handshake.
	answered bool
	unread   int // bytes of the current frame
}

func (s *socket) Read(p []byte) (n int, err error) {
	if s.unread == 0 {
		err = s.beginFrame()
	}
	if err == nil {
		n, err = s.frame.Read(p[:min(len(p), s.unread)])
		s.unread -= n
	}
	if err != nil {
		s.dialer.recordFailure(s.endpoint, err)
	}
	return n, err
}

// beginFrame looks at the head of the next reply: its length and, after the handshake, a request's number and a zxid.
func (s *socket) beginFrame() error {
	size := 4
	if s.answered {
		size = 16
	}
	head, err := s.in.Peek(size)
	switch {
	case !s.answered && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)):
		return fmt.Errorf("%s %w", s.endpoint.address, errHungUp)
	case err != nil:
		return err
	case s.answered:
		s.dialer.zxid.Store(max(s.dialer.zxid.Load(), int64(binary.BigEndian.Uint64(head[8:]))))
	case binary.BigEndian.Uint32(head) > maxHandshake:
		// The library would allocate whatever length another kind of server seems to send.
		return fmt.Errorf("%s %w", s.endpoint.address, errNotZooKeeper)
	}
	s.frame, s.unread = s.in, 4+int(binary.BigEndian.Uint32(head))
	if s.answered && s.tunnel.takeAwaited(int32At(head, 4)) {
		s.frame, s.unread, err = asReadReply(s.in, s.unread)
	}
	if !s.answered && s.login.exchange != nil {
		var greeting []byte
		greeting, err = s.logInAfter(s.unread)
		s.frame, s.unread = bytes.NewReader(greeting), len(greeting)
	}
	s.answered = true
	return err
}

// Write sends one frame. It leaves a failure for the reader to find, because
// the library deadlocks when the write of its credentials fails.
func (s *socket) Write(frame []byte) (int, error) {
	if _, err := s.Conn.Write(s.tunnel.outgoing(frame)); err != nil {
		s.dialer.recordFailure(s.endpoint, err)
		s.Close()
	} else if len(frame) >= 12 && binary.BigEndian.Uint32(frame[4:]) != 0 && binary.BigEndian.Uint32(frame[8:]) == opSetWatches {
		s.dialer.onRewatched()
	}
	return len(frame), nil
}
