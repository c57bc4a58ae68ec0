package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/auth"
)

const (
	clusterName = auth.ClusterName

	topicResource       = kmsg.ACLResourceTypeTopic
	groupResource       = kmsg.ACLResourceTypeGroup
	transactionResource = kmsg.ACLResourceTypeTransactionalId
	clusterResource     = kmsg.ACLResourceTypeCluster
)

func (c *call) authorize(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string, quiet bool) bool {
	a := c.handler.authorizer
	return a == nil || op != kmsg.ACLOperationUnknown && a.Allows(c.principal, c.host, op, kind, name, quiet)
}

// The may methods check the operation that this request's rule names.

func (c *call) mayTopic(name string) bool {
	return c.authorize(c.route.rule.topic, topicResource, name, false)
}

// mayGroup also counts the connection for the group, if the request is one of a member's.
func (c *call) mayGroup(id string) bool {
	allowed := c.authorize(c.route.rule.group, groupResource, id, false)
	if allowed && c.route.rule.group == opRead {
		c.identify(id)
	}
	return allowed
}

func (c *call) mayTransaction(id string) bool {
	return c.authorize(c.route.rule.transaction, transactionResource, id, false)
}

func (c *call) mayCluster() bool {
	return c.authorize(c.route.rule.cluster, clusterResource, clusterName, false)
}

// can checks any operation without logging a denial: for filtering a listing,
// or where another right would do as well.
func (c *call) can(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return c.authorize(op, kind, name, true)
}

func (c *call) canWriteSomeTopic() bool {
	a := c.handler.authorizer
	return a == nil || a.AllowsSome(c.principal, c.host, opWrite, topicResource)
}

// authorizedOperations returns a bit for each operation allowed on a resource.
func (c *call) authorizedOperations(kind kmsg.ACLResourceType, name string) (bits int32) {
	for _, op := range auth.Operations(kind) {
		if c.can(op, kind, name) {
			bits |= 1 << op
		}
	}
	return bits
}

func mayCommitInTransaction(c *call, transactionalID, groupID string) error {
	switch {
	case !c.mayTransaction(transactionalID):
		return kerr.TransactionalIDAuthorizationFailed
	case !c.mayGroup(groupID):
		return kerr.GroupAuthorizationFailed
	}
	return nil
}

func (c *call) clusterOperations() int32 {
	if !c.mayCluster() {
		return 0
	}
	return c.authorizedOperations(clusterResource, clusterName)
}
