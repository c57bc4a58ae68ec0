package cli

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/auth"
)

// An aclTarget is a resource that the flags name, with the entries that they give it.
type aclTarget struct {
	auth.Resource
	entries []auth.Entry
}

func checkACLFlags(c *call) error {
	switch {
	case c.Bool("producer") && !c.IsSet("topic"):
		return usagef("With --producer you must specify a --topic.")
	case c.Bool("consumer") && (!c.IsSet("topic") || !c.IsSet("group")):
		return usagef("With --consumer you must specify a --topic and a --group.")
	case c.Bool("add") && len(c.given("allow-principal", "deny-principal")) == 0:
		return usagef("You must specify one of: --allow-principal, --deny-principal when trying to add ACLs.")
	case len(c.given("allow-principal", "deny-principal")) == 0 && len(c.given("operation", "producer", "consumer")) > 0:
		// Kafka would pass over them, and remove every ACL of the resource.
		return usagef("--operation, --producer and --consumer need --allow-principal or --deny-principal.")
	case !c.Bool("list") && len(c.given("topic", "group", "transactional-id", "cluster")) == 0:
		return usagef("You must provide at least one resource: --topic, --group, --transactional-id or --cluster.")
	}
	return cmp.Or(
		c.excludes("list", "producer", "consumer", "operation", "allow-principal", "deny-principal"),
		c.excludes("producer", "operation", "deny-principal"), c.excludes("consumer", "operation", "deny-principal"),
		c.onlyWith("list", "principal", "json"), c.onlyWith("producer", "idempotent"),
		c.onlyWith("allow-principal", "allow-host"), c.onlyWith("deny-principal", "deny-host"))
}

func aclTargets(c *call) ([]aclTarget, error) {
	if err := checkACLFlags(c); err != nil {
		return nil, err
	}
	pattern, err := kmsg.ParseACLResourcePatternType(c.String("resource-pattern-type"))
	if err != nil || c.Bool("add") && pattern < kmsg.ACLResourcePatternTypeLiteral {
		return nil, usagef("A --resource-pattern-type of %q is not valid here.", c.String("resource-pattern-type"))
	}
	var targets []aclTarget
	for _, flag := range []string{"topic", "group", "transactional-id"} {
		kind, _ := kmsg.ParseACLResourceType(flag)
		for _, name := range c.StringSlice(flag) {
			targets = append(targets, aclTarget{Resource: auth.Resource{Type: kind, Name: strings.TrimSpace(name), Pattern: pattern}})
		}
	}
	if c.Bool("cluster") || c.Bool("idempotent") {
		targets = append(targets, aclTarget{Resource: auth.Resource{Type: kmsg.ACLResourceTypeCluster, Name: auth.ClusterName, Pattern: kmsg.ACLResourcePatternTypeLiteral}})
	}
	for i, target := range targets {
		operations, err := aclOperations(c, target.Type)
		if err == nil {
			targets[i].entries, err = aclEntries(c, operations)
		}
		if err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// aclOperations are those that the flags give a type of resource.
func aclOperations(c *call, kind kmsg.ACLResourceType) (operations []kmsg.ACLOperation, err error) {
	names := c.StringSlice("operation")
	for _, role := range []struct {
		flag  string
		kind  kmsg.ACLResourceType
		needs string
	}{
		{"producer", kmsg.ACLResourceTypeTopic, "Write,Describe,Create"}, {"producer", kmsg.ACLResourceTypeTransactionalId, "Write,Describe"},
		{"idempotent", kmsg.ACLResourceTypeCluster, "IdempotentWrite"},
		{"consumer", kmsg.ACLResourceTypeTopic, "Read,Describe"}, {"consumer", kmsg.ACLResourceTypeGroup, "Read"},
	} {
		if c.Bool(role.flag) && role.kind == kind {
			names = slices.Concat(names, splitList(role.needs))
		}
	}
	if len(names) == 0 && (c.Bool("producer") || c.Bool("consumer")) {
		return nil, usagef("The roles that are given need no ACL on a %s.", kind)
	} else if len(names) == 0 {
		names = []string{"All"}
	}
	for _, name := range names {
		op, _ := kmsg.ParseACLOperation(strings.TrimSpace(name))
		if op != kmsg.ACLOperationAll && !slices.Contains(auth.Operations(kind), op) {
			return nil, usagef("ResourceType %s only supports the operations ALL and %v, not %q.", kind, auth.Operations(kind), name)
		}
		operations = append(operations, op)
	}
	slices.Sort(operations)
	return slices.Compact(operations), nil
}

func aclEntries(c *call, operations []kmsg.ACLOperation) (entries []auth.Entry, err error) {
	for _, permission := range []kmsg.ACLPermissionType{kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny} {
		prefix := strings.ToLower(permission.String())
		principals, err := c.principals(prefix + "-principal")
		if err != nil {
			return nil, err
		}
		hosts := c.StringSlice(prefix + "-host")
		if len(hosts) == 0 {
			hosts = []string{auth.Wildcard}
		}
		for _, host := range hosts {
			host = strings.TrimSpace(host)
			if _, err := netip.ParseAddr(host); err != nil && host != auth.Wildcard && c.Bool("add") {
				return nil, usagef("A host is one IP address or *, not %q: an ACL with a name or a range would never match.", host)
			}
			for _, principal := range principals {
				for _, op := range operations {
					entries = append(entries, auth.Entry{Principal: principal, Host: host, Operation: op, Permission: permission})
				}
			}
		}
	}
	return entries, nil
}

func (c *call) principals(flag string) (principals []string, err error) {
	for _, principal := range c.StringSlice(flag) {
		if principal = strings.TrimSpace(principal); !strings.Contains(principal, ":") {
			return nil, usagef("A principal is TYPE:NAME, such as User:%s.", printable(principal))
		}
		if c.Bool("add") && !strings.HasPrefix(principal, "User:") {
			c.notef("Warning: %s will match no client, since every client's principal begins with User: in this letter case.", printable(principal))
		}
		principals = append(principals, principal)
	}
	return principals, nil
}
