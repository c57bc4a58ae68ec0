package zkmeta

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

// errSASL reports a tree that only an identity from ZooKeeper's SASL may write.
var errSASL = errors.New("the znodes are secured with ZooKeeper's SASL, by which Zurau cannot log in: " +
	"open them with Kafka's zookeeper-security-migration.sh --zookeeper.acl unsecure, then move to digest or TLS (see docs/security.md)")

func (s *Session) getACL(ctx context.Context, path string) ([]zk.ACL, error) {
	return read(ctx, s, path, func(absolute string) ([]zk.ACL, error) {
		acl, _, err := s.conn.GetACL(absolute)
		return acl, err
	})
}

// aclFor gives a new znode the ACL that Kafka would.
func (s *Session) aclFor(path string) []zk.ACL {
	if !s.opts.SetACL || path == consumersPath {
		return zk.WorldACL(zk.PermAll)
	}
	acl := zk.AuthACL(zk.PermAll)
	for _, secret := range []string{"/config/users", "/config/brokers", "/delegation_token/tokens", secretPath} {
		if strings.HasPrefix(path, secret) {
			return acl
		}
	}
	return append(acl, zk.WorldACL(zk.PermRead)...)
}

// schemes lists those of a znode's ACL that grant perm. A missing znode has none.
func (s *Session) schemes(ctx context.Context, path string, perm int32) ([]string, error) {
	acl, err := s.getACL(ctx, path)
	acl = slices.DeleteFunc(acl, func(e zk.ACL) bool { return e.Perms&perm == 0 })
	return mapped(acl, func(e zk.ACL) string { return e.Scheme }), ignore(err, ErrNoNode)
}

// CheckProtection fails with errSASL where that would keep a broker from
// registering. It reports whether anyone may read the users' credentials.
func (s *Session) CheckProtection(ctx context.Context) (open bool, err error) {
	writers, err := s.schemes(ctx, BrokersPath, zk.PermCreate)
	if err != nil {
		return false, err
	}
	if slices.Equal(slices.Compact(writers), []string{"sasl"}) {
		return false, errSASL
	}
	readers, err := s.schemes(ctx, configPath+"/"+UserConfigs, zk.PermRead)
	return slices.Contains(readers, "world"), err
}

// Protect gives the cluster's znodes the ACLs that this session gives new ones:
// closed with SetACL, else open. What old consumers write is left as it is.
func (s *Session) Protect(ctx context.Context) error {
	roots := []string{
		"/admin", "/brokers", "/cluster", configPath, ControllerPath, controllerEpochPath, featurePath, ISRChangesPath, LogDirEventsPath, producerIDsPath,
		"/delegation_token", "/migration", literalACLsPath, "/kafka-acl-extended", literalChangesPath, prefixedChangesPath, ownPath,
	}
	below, err := s.descend(ctx, roots)
	if err != nil {
		return err
	}
	_, err = readPresent(ctx, slices.Concat([]string{"/"}, roots, slices.Concat(below...)), func(ctx context.Context, path string) (*zk.Stat, error) {
		return read(ctx, s, path, func(absolute string) (*zk.Stat, error) { return s.conn.SetACL(absolute, s.aclFor(path), AnyVersion) })
	})
	return err
}

type secretJSON struct {
	Version int    `json:"version"`
	Key     string `json:"key"`
}

// ClusterSecret returns a random key that is the same on every broker.
func (s *Session) ClusterSecret(ctx context.Context) (string, error) {
	create := CreateOp(secretPath, encode(secretJSON{ownFormat, rand.Text()}), Persistent)
	if _, err := s.createWithParents(ctx, create); ignore(err, ErrNodeExists) != nil {
		return "", err
	}
	j, err := getOwn[secretJSON](ctx, s, secretPath)
	return j.Key, err
}
