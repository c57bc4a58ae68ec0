package acls

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/tools/cli/command"
)

// An aclTarget is a resource that the flags name, with the entries that they give it.
type aclTarget struct {
	auth.Resource
	entries []auth.Entry
}

func checkACLFlags(c *command.Call) error {
	switch {
	case c.Bool("producer") && !c.IsSet("topic"):
		return command.Usagef("With --producer you must specify a --topic.")
	case c.Bool("consumer") && (!c.IsSet("topic") || !c.IsSet("group")):
		return command.Usagef("With --consumer you must specify a --topic and a --group.")
	case c.Bool("add") && len(c.Given("allow-principal", "deny-principal")) == 0:
		return command.Usagef("You must specify one of: --allow-principal, --deny-principal when trying to add ACLs.")
	case len(c.Given("allow-principal", "deny-principal")) == 0 && len(c.Given("operation", "producer", "consumer")) > 0:
		// Kafka would ignore these flags, and remove every ACL of the resource.
		return command.Usagef("--operation, --producer and --consumer need --allow-principal or --deny-principal.")
	case !c.Bool("list") && len(c.Given("topic", "group", "transactional-id", "delegation-token", "user-principal", "cluster")) == 0:
		return command.Usagef("You must provide at least one resource: --topic, --group, --transactional-id, --delegation-token, --user-principal or --cluster.")
	}
	return cmp.Or(
		c.Excludes("list", "producer", "consumer", "operation", "allow-principal", "deny-principal"),
		c.Excludes("producer", "operation", "deny-principal"), c.Excludes("consumer", "operation", "deny-principal"),
		c.OnlyWith("list", "principal", "json"), c.OnlyWith("producer", "idempotent"),
		c.OnlyWith("allow-principal", "allow-host"), c.OnlyWith("deny-principal", "deny-host"))
}

func aclTargets(c *command.Call) ([]aclTarget, error) {
	if err := checkACLFlags(c); err != nil {
		return nil, err
	}
	pattern, err := kmsg.ParseACLResourcePatternType(c.String("resource-pattern-type"))
	if err != nil || c.Bool("add") && pattern < kmsg.ACLResourcePatternTypeLiteral {
		return nil, command.Usagef("A --resource-pattern-type of %q is not valid here.", c.String("resource-pattern-type"))
	}
	var targets []aclTarget
	for _, flag := range []string{"topic", "group", "transactional-id", "delegation-token", "user-principal"} {
		kind, _ := kmsg.ParseACLResourceType(strings.TrimSuffix(flag, "-principal"))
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
func aclOperations(c *command.Call, kind kmsg.ACLResourceType) (operations []kmsg.ACLOperation, err error) {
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
			names = slices.Concat(names, command.SplitList(role.needs))
		}
	}
	if len(names) == 0 && (c.Bool("producer") || c.Bool("consumer")) {
		return nil, command.Usagef("The roles that are given need no ACL on a %s.", kind)
	} else if len(names) == 0 {
		names = []string{"All"}
	}
	for _, name := range names {
		op, _ := kmsg.ParseACLOperation(strings.TrimSpace(name))
		if op != kmsg.ACLOperationAll && !slices.Contains(auth.Operations(kind), op) {
			return nil, command.Usagef("ResourceType %s only supports the operations ALL and %v, not %q.", kind, auth.Operations(kind), name)
		}
		operations = append(operations, op)
	}
	slices.Sort(operations)
	return slices.Compact(operations), nil
}

func aclEntries(c *command.Call, operations []kmsg.ACLOperation) (entries []auth.Entry, err error) {
	for _, permission := range []kmsg.ACLPermissionType{kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny} {
		prefix := strings.ToLower(permission.String())
		principals, err := readPrincipals(c, prefix+"-principal")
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
				return nil, command.Usagef("A host is one IP address or *, not %q: an ACL with a name or a range would never match.", host)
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

func readPrincipals(c *command.Call, flag string) (principals []string, err error) {
	for _, principal := range c.StringSlice(flag) {
		principal = strings.TrimSpace(principal)
		if !strings.Contains(principal, ":") {
			return nil, command.Usagef("A principal is TYPE:NAME, such as User:%s.", command.Printable(principal))
		}
		if c.Bool("add") && !strings.HasPrefix(principal, "User:") {
			c.Notef("Warning: %s will match no client, since every client's principal begins with User: in this letter case.", command.Printable(principal))
		}
		principals = append(principals, principal)
	}
	return principals, nil
}
