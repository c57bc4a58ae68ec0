// Package zkclient talks to ZooKeeper: it has sessions, watches and multis, and
// knows nothing of Kafka's znodes. It is the only importer of the client library.
//
// A Session is exactly one ZooKeeper session: once that has expired, nothing
// more is sent. Its methods are safe for concurrent use. They wait out a lost
// connection until their context ends, and a write whose context ended may or
// may not have landed. Paths are relative to the chroot.
//
// Methods on many znodes pipeline their reads and batch their writes. They
// return one result per input, in order, and an error that concerns them all.
package zkclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/common/wait"
)

const (
	// maxReply has room for a list of millions of children.
	maxReply = 256 << 20
	// warnEvery is how often the log repeats that ZooKeeper is out of reach.
	warnEvery = 30 * time.Second
)

// Session is one ZooKeeper session.
type Session struct {
	opts    Options
	tree    Tree
	restore restoreDetector
	chroot  string
	conn    *zk.Conn
	id      int64
	servers []string
	dialer  *dialer
	watches watches
	// noMultiRead is set once a multi-read has failed as a whole.
	noMultiRead atomic.Bool

	alive   context.Context // its cause says why the session ended
	end     context.CancelCauseFunc
	stopped chan struct{} // closed when the library has stopped

	mu            sync.Mutex
	usable        chan struct{} // closed while connected
	connected     bool
	everConnected bool
	outageTimer   *time.Timer // ends a FailFast session during an outage
	warned        time.Time   // when the log last said that ZooKeeper is out of reach
}

// Connect opens a session. The context bounds only the opening.
func Connect(ctx context.Context, opts Options, tree Tree) (*Session, error) {
	servers, chroot, err := ParseConnect(opts.Connect)
	if err != nil {
		return nil, err
	}
	if opts.Digest != "" && !strings.Contains(opts.Digest, ":") {
		return nil, errors.New("the ZooKeeper digest credentials must have the form USER:PASSWORD")
	}
	if opts.SetACL && opts.Digest == "" && opts.TLS == nil && opts.Login == nil {
		return nil, errors.New("zookeeper.set.acl needs an identity in ZooKeeper: give a JAAS Client section, digest credentials or a TLS client certificate")
	}
	opts.SessionTimeout = cmp.Or(opts.SessionTimeout, defaultSessionTimeout)
	if opts.FailFast {
		opts.ConnectTimeout = cmp.Or(opts.ConnectTimeout, opts.SessionTimeout)
	}
	if opts.lookup == nil {
		opts.lookup = net.DefaultResolver.LookupHost
	}
	if opts.Log == nil {
		opts.Log = logrus.NewEntry(&logrus.Logger{Out: io.Discard})
	}
	s := &Session{opts: opts, servers: servers, tree: tree, restore: restoreDetector{opts: opts, tree: tree},
		usable: make(chan struct{}), stopped: make(chan struct{})}
	if err := s.start(); err != nil {
		return nil, err
	}
	if err := s.open(ctx, chroot); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// start runs the library until the session ends.
func (s *Session) start() error {
	s.alive, s.end = context.WithCancelCause(context.Background())
	dialing, stopDialing := context.WithCancel(context.Background())
	s.dialer = &dialer{
		ctx: dialing, addresses: newAddresses(s.servers, s.opts.lookup), tls: s.opts.TLS, login: s.opts.Login, sessionTimeout: s.opts.SessionTimeout,
		paused: wait.NewSignal(), onRoundFailed: s.onRoundFailed, onRewatched: s.onConnected,
	}
	onEvent := func(ev zk.Event) {
		if ev.Type == zk.EventSession && ev.State == zk.StateExpired {
			stopDialing()
		}
		s.onEvent(ev)
	}
	conn, events, err := zk.Connect(s.servers, s.opts.SessionTimeout,
		zk.WithHostProvider(s.dialer), zk.WithDialer(s.dialer.dial), zk.WithEventCallback(onEvent),
		zk.WithMaxBufferSize(maxReply), zk.WithLogger(debugLog{s.opts.Log}), zk.WithLogInfo(false))
	if err != nil {
		stopDialing()
		return err
	}
	s.conn = conn
	context.AfterFunc(s.alive, func() {
		defer close(s.stopped)
		if !s.Connected() {
			// The library would wait a second for the answer to its close request, unless it is pausing.
			stopDialing()
			<-s.dialer.paused
		}
		conn.Close()
		stopDialing()
		for range events {
		}
		s.dialer.hangUp()
	})
	return nil
}

// open waits for the first connection, authenticates and enters the chroot.
func (s *Session) open(ctx context.Context, chroot string) error {
	first := ctx
	if s.opts.ConnectTimeout > 0 {
		var cancel context.CancelFunc
		first, cancel = context.WithTimeout(ctx, s.opts.ConnectTimeout)
		defer cancel()
	}
	if err := s.await(first); err != nil {
		if ctx.Err() == nil {
			return s.unreachable()
		}
		return err
	}
	s.id = s.conn.SessionID()
	if s.opts.Digest != "" {
		_, err := retry(ctx, s, "/", func() (struct{}, error) {
			return struct{}{}, s.conn.AddAuth("digest", []byte(s.opts.Digest))
		})
		if err != nil {
			return fmt.Errorf("authenticating to ZooKeeper: %w", err)
		}
	}
	if chroot == "" {
		return nil
	}
	_, err := s.Stat(ctx, chroot)
	if errors.Is(err, ErrNoNode) && !s.opts.RequireChroot {
		err = s.EnsurePaths(ctx, chroot)
	}
	if err != nil {
		return fmt.Errorf("the chroot of %s: %w", s.opts.Connect, err)
	}
	s.chroot = chroot
	return nil
}

// ID is the session's id, which its ephemeral znodes show as their owner.
func (s *Session) ID() int64 { return s.id }

// Options returns the options that the session runs with, with the defaults filled in.
func (s *Session) Options() Options { return s.opts }

// Expired is closed when the session has ended, for whatever reason.
func (s *Session) Expired() <-chan struct{} { return s.alive.Done() }

// Err says why the session has ended, or is nil.
func (s *Session) Err() error { return context.Cause(s.alive) }

// Connected reports whether a call would be sent at once.
func (s *Session) Connected() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connected
}

// Close ends the session, which deletes its ephemeral znodes if ZooKeeper can be reached.
func (s *Session) Close() {
	s.end(ErrClosed)
	<-s.stopped
}

// onEvent runs in the library's I/O loops, so it never blocks.
func (s *Session) onEvent(ev zk.Event) {
	if ev.Type != zk.EventSession {
		s.watches.fire(ev)
		return
	}
	switch ev.State {
	case zk.StateHasSession:
		// Calls wait until the watches have been asked for: their replies would
		// move the zxid from which the library asks for missed changes.
		if !s.watches.anyArmed() {
			s.onConnected()
		}
	case zk.StateDisconnected:
		s.onDisconnected()
	case zk.StateExpired:
		s.end(ErrExpired)
	}
}

func (s *Session) onConnected() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.connected {
		return
	}
	if s.outageTimer != nil {
		s.outageTimer.Stop()
	}
	if s.everConnected {
		s.opts.Log.Info("Connected to ZooKeeper again")
		s.watches.fireAll()
	} else if !s.warned.IsZero() {
		s.opts.Log.Info("Connected to ZooKeeper")
	}
	s.connected, s.everConnected = true, true
	close(s.usable)
}

func (s *Session) onDisconnected() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.connected {
		return
	}
	s.connected, s.usable = false, make(chan struct{})
	if s.Err() != nil {
		return
	}
	s.warned = time.Now()
	s.opts.Log.WithError(s.unreachable()).Warn("Lost the connection to ZooKeeper; trying again")
	if s.opts.FailFast {
		s.outageTimer = time.AfterFunc(s.opts.SessionTimeout, func() { s.end(s.unreachable()) })
	}
}

// onRoundFailed ends a session that can never connect, and logs a wait that has no limit.
func (s *Session) onRoundFailed() {
	s.mu.Lock()
	reconnecting := s.everConnected
	s.mu.Unlock()
	switch {
	case s.Err() != nil:
	case reconnecting && s.restore.restored(s.alive, s.dialer.failures.list(), s.dialer.zxid.Load()):
		s.opts.Log.Warn("ZooKeeper is behind what this session has seen, as it is after a restore from an older copy")
		s.end(ErrExpired)
	case s.opts.FailFast:
		if !reconnecting && s.dialer.failures.allPermanent() {
			s.end(s.unreachable())
		}
	case reconnecting || s.opts.ConnectTimeout == 0:
		s.warnOfWait()
	}
}

func (s *Session) warnOfWait() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.warned) > warnEvery {
		s.warned = time.Now()
		s.opts.Log.WithError(s.unreachable()).Warn("Waiting for ZooKeeper")
	}
}

// unreachable is one line that names the servers and why each has failed.
func (s *Session) unreachable() error {
	if causes := s.dialer.failures.list(); len(causes) > 0 && !slices.ContainsFunc(causes, func(cause error) bool { return !errors.Is(cause, ErrLogin) }) {
		return fmt.Errorf("%w at %s: %w", ErrUnreachable, strings.Join(s.servers, ","), causes[0])
	}
	return fmt.Errorf("%w at %s: %v", ErrUnreachable, strings.Join(s.servers, ","), &s.dialer.failures)
}

// await returns when there is a connection to send on.
func (s *Session) await(ctx context.Context) error {
	s.mu.Lock()
	usable := s.usable
	s.mu.Unlock()
	select {
	case <-usable:
	case <-ctx.Done():
	case <-s.alive.Done():
	}
	return s.interruption(ctx)
}

// interruption says why a call cannot go on, or is nil.
func (s *Session) interruption(ctx context.Context) error {
	if err := s.Err(); err != nil {
		return err
	}
	if ctx.Err() != nil && !s.Connected() {
		return fmt.Errorf("%w (%w)", s.unreachable(), ctx.Err())
	}
	return ctx.Err()
}

// attempt makes one call of the library, which knows no contexts. Its error is
// ErrLost, an interruption, or a NodeError about path.
func attempt[T any](ctx context.Context, s *Session, path string, call func() (T, error)) (T, error) {
	var zero, value T
	if err := s.await(ctx); err != nil {
		return zero, err
	}
	done := make(chan error, 1)
	go func() {
		var err error
		began := time.Now()
		value, err = call()
		if s.opts.OnReply != nil {
			s.opts.OnReply(time.Since(began))
		}
		done <- err
	}()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		return zero, s.interruption(ctx)
	case <-s.alive.Done():
		return zero, s.Err()
	}
	switch {
	case err == nil:
		return value, nil
	case errors.Is(err, zk.ErrSessionExpired):
		s.end(ErrExpired)
		return zero, s.Err()
	case errors.Is(err, zk.ErrConnectionClosed), errors.Is(err, zk.ErrNoServer),
		errors.Is(err, zk.ErrClosing), errors.Is(err, zk.ErrSessionMoved):
		return zero, ErrLost
	}
	return value, nodeError(path, 0, err)
}

// retry repeats a call that is safe to repeat until it has an answer.
func retry[T any](ctx context.Context, s *Session, path string, call func() (T, error)) (T, error) {
	for {
		if value, err := attempt(ctx, s, path, call); !errors.Is(err, ErrLost) {
			return value, err
		}
	}
}

// debugLog takes the library's log, which repeats what the session reports.
type debugLog struct{ log *logrus.Entry }

func (d debugLog) Printf(format string, args ...any) { d.log.Debugf(format, args...) }
