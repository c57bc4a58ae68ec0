package zkmeta

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// ErrSASL reports a tree that only another identity from ZooKeeper's SASL may write.
var ErrSASL = errors.New("the znodes are secured with ZooKeeper's SASL")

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

// holders lists those, as SCHEME:ID, to whom a znode's ACL grants perm. A missing znode has none.
func (z Protection) holders(ctx context.Context, path string, perm int32) ([]string, error) {
	acl, err := z.s.GetACL(ctx, path)
	acl = slices.DeleteFunc(acl, func(e zkclient.ACL) bool { return e.Perms&perm == 0 })
	return mapped(acl, func(e zkclient.ACL) string { return e.Scheme + ":" + e.ID }), zkclient.Ignore(err, zkclient.ErrNoNode)
}

// Check fails with ErrSASL where that would keep a broker from
// registering. It reports whether anyone may read the users' credentials.
func (z Protection) Check(ctx context.Context) (open bool, err error) {
	writers, err := z.holders(ctx, BrokersPath, zkclient.PermCreate)
	if err != nil {
		return false, err
	}
	readers, err := z.holders(ctx, configPath+"/"+UserConfigs, zkclient.PermRead)
	owners := strings.Join(writers, " and ")
	switch {
	case len(writers) == 0 || slices.ContainsFunc(writers, func(w string) bool { return !strings.HasPrefix(w, "sasl:") }):
	case z.s.Options().Login == nil:
		return false, fmt.Errorf("%w, and belong to %s: name a JAAS file with that login in its Client section, by sasl.jaas.file or KAFKA_OPTS", ErrSASL, owners)
	case errors.Is(err, zkclient.ErrNoAuth):
		return false, fmt.Errorf("%w, and belong to %s, but ZooKeeper has another name for the JAAS file's login", ErrSASL, owners)
	}
	return slices.Contains(readers, "world:anyone"), err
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
