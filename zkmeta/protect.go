package zkmeta

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// errSASL reports a tree that only an identity from ZooKeeper's SASL may write.
var errSASL = errors.New("the znodes are secured with ZooKeeper's SASL, by which Zurau cannot log in: " +
	"open them with Kafka's zookeeper-security-migration.sh --zookeeper.acl unsecure, then move to digest or TLS (see docs/security.md)")

// accessTo gives a new znode the ACL that Kafka would under zookeeper.set.acl.
func accessTo(path string) zkclient.Access {
	if path == consumersPath {
		return zkclient.Open
	}
	for _, secret := range []string{"/config/users", "/config/brokers", tokensPath, secretPath} {
		if strings.HasPrefix(path, secret) {
			return zkclient.Private
		}
	}
	return zkclient.Readable
}

// Protection is the access to ZooKeeper's own ACLs on the cluster's znodes.
type Protection struct{ s *Session }

// schemes lists those of a znode's ACL that grant perm. A missing znode has none.
func (z Protection) schemes(ctx context.Context, path string, perm int32) ([]string, error) {
	acl, err := z.s.GetACL(ctx, path)
	acl = slices.DeleteFunc(acl, func(e zkclient.ACL) bool { return e.Perms&perm == 0 })
	return mapped(acl, func(e zkclient.ACL) string { return e.Scheme }), zkclient.Ignore(err, zkclient.ErrNoNode)
}

// Check fails with errSASL where that would keep a broker from
// registering. It reports whether anyone may read the users' credentials.
func (z Protection) Check(ctx context.Context) (open bool, err error) {
	writers, err := z.schemes(ctx, BrokersPath, zkclient.PermCreate)
	if err != nil {
		return false, err
	}
	if slices.Equal(slices.Compact(writers), []string{"sasl"}) {
		return false, errSASL
	}
	readers, err := z.schemes(ctx, configPath+"/"+UserConfigs, zkclient.PermRead)
	return slices.Contains(readers, "world"), err
}

// Apply gives the cluster's znodes the ACLs that this session gives new ones:
// closed with SetACL, else open. What old consumers write is left as it is.
func (z Protection) Apply(ctx context.Context) error {
	roots := []string{
		"/admin", "/brokers", "/cluster", configPath, ControllerPath, controllerEpochPath, featurePath, ISRChangesPath, LogDirEventsPath, producerIDsPath,
		"/delegation_token", "/migration", literalACLsPath, "/kafka-acl-extended", literalChangesPath, prefixedChangesPath, ownPath,
	}
	below, err := z.s.Descend(ctx, roots)
	if err != nil {
		return err
	}
	_, err = zkclient.ReadPresent(ctx, slices.Concat([]string{"/"}, roots, slices.Concat(below...)), z.s.ResetACL)
	return err
}
