package zkclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/zkmeta/zkpath"
)

const defaultSessionTimeout = 9 * time.Second

// Options says how to reach ZooKeeper. Only Connect is required.
type Options struct {
	// Connect is zookeeper.connect: "host:port,host:port/chroot".
	Connect string
	// SessionTimeout is what the session asks for; 9 s if zero.
	SessionTimeout time.Duration
	// ConnectTimeout bounds the wait for the first connection. If it is zero, a FailFast
	// session waits for SessionTimeout, and any other for as long as it takes.
	ConnectTimeout time.Duration
	// FailFast suits tools. Connect gives up at once if no server can be ZooKeeper, and
	// the session ends when an outage outlasts SessionTimeout. Without it only ZooKeeper
	// ends a session, and a ZooKeeper that was down itself keeps its sessions.
	FailFast bool
	// RequireChroot makes a missing chroot an error instead of creating it.
	RequireChroot bool
	// TLS, if set, secures a connection to a server, which has that name in Connect and that address.
	TLS func(host, ip string) *tls.Config
	// Digest is "user:password" for ZooKeeper's digest scheme.
	Digest string
	// Login, if set, logs each connection in by SASL.
	Login Login
	// SetACL is zookeeper.set.acl: new znodes can be changed only by their creator.
	SetACL bool
	// Log may be nil.
	Log *logrus.Entry
	// OnReply, if set, is told how long each call took that was sent.
	OnReply func(time.Duration)
	// OnWrite, if set, is told of each multi that was applied, or whose reply was lost.
	OnWrite func([]Op)

	// lookup resolves host names. Tests replace it.
	lookup func(ctx context.Context, host string) ([]string, error)
}

// Tree is what a session must know of the znodes that it works on.
type Tree struct {
	// Access applies to new znodes under Options.SetACL. Without that option every znode is Open.
	Access func(path string) Access
	// Landmark is a znode that the tree always has, and an empty ZooKeeper has not.
	Landmark string
}

// ParseConnect splits a connection string into its servers, each with a port,
// and its chroot, which is empty for the root.
func ParseConnect(connect string) (servers []string, chroot string, err error) {
	hosts := strings.TrimSpace(connect)
	if strings.Contains(hosts, "://") {
		return nil, "", fmt.Errorf("ZooKeeper address %q: want HOST:PORT, without a scheme", connect)
	}
	if i := strings.IndexByte(hosts, '/'); i >= 0 {
		hosts, chroot = hosts[:i], strings.TrimSuffix(hosts[i:], "/")
	}
	if chroot != "" && (chroot == "/" || !zkpath.Valid(chroot)) {
		return nil, "", fmt.Errorf("ZooKeeper address %q: the chroot is %w", connect, ErrInvalidPath)
	}
	for server := range strings.SplitSeq(hosts, ",") {
		server = strings.TrimSpace(server)
		if server == "" {
			continue
		}
		// As in ZooKeeper's client, the port follows the last colon, and either part may be left out.
		host, port := server, ""
		if i := strings.LastIndexByte(server, ':'); i >= 0 && !strings.HasSuffix(server, "]") {
			host, port = server[:i], server[i+1:]
		}
		host, port = cmp.Or(strings.Trim(host, "[]"), "localhost"), cmp.Or(port, "2181")
		_, notIPv6 := netip.ParseAddr(host)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || strings.Contains(host, ":") && notIPv6 != nil {
			return nil, "", fmt.Errorf("ZooKeeper address %q: %q is not HOST:PORT", connect, server)
		}
		servers = append(servers, net.JoinHostPort(host, port))
	}
	if len(servers) == 0 {
		return nil, "", fmt.Errorf("ZooKeeper address %q names no server", connect)
	}
	return servers, chroot, nil
}
