// Package acls is kafka-acls.sh, which lists and changes ACLs through a broker or in ZooKeeper.
package acls

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/auth"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
)

func Command() command.Command {
	return command.Command{
		Name:    "acls",
		Classic: "kafka-acls.sh",
		Classes: []string{"kafka.admin.AclCommand"},
		Summary: "List, add or remove ACLs.",
		Examples: []string{
			"kafka-acls.sh --zookeeper localhost:2181 --add --allow-principal User:alice --producer --topic first",
			"kafka-acls.sh --bootstrap-server localhost:9092 --command-config admin.properties --list",
		},
		Flags: []cli.Flag{
			connect.BootstrapFlag(), connect.CommandConfigFlag(), connect.ZooKeeperFlag(), connect.ZooKeeperFileFlag(),
			command.Text("authorizer", "the authorizer's `CLASS`; there is only AclAuthorizer"),
			command.Texts("authorizer-properties", "`zookeeper.connect=HOST:PORT`, the older form of --zookeeper"),
			command.Toggle("list", "list the ACLs"), command.Toggle("add", "add ACLs"), command.Toggle("remove", "remove ACLs"),
			command.Texts("topic", "a topic's `NAME`; * is every topic"),
			command.Texts("group", "a group's `ID`; * is every group"),
			command.Texts("transactional-id", "a transactional `ID`; * is every one"),
			command.Texts("delegation-token", "a delegation token's `ID`; * is every one"),
			command.Texts("user-principal", "`User:NAME`, as the owner of delegation tokens; * is every user"),
			command.Toggle("cluster", "the cluster itself"),
			command.TextOr("resource-pattern-type", "literal", "`literal` or prefixed; to list or remove also any, or match for all that bear on the name"),
			command.Texts("allow-principal", "allow `User:NAME`; User:* is everyone"),
			command.Texts("deny-principal", "deny `User:NAME`, whatever allows it"),
			command.Texts("allow-host", "allow only from this `IP` address"),
			command.Texts("deny-host", "deny only from this `IP` address"),
			command.Texts("operation", "`All` unless given, or Read, Write, Create, Delete, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite, CreateTokens, DescribeTokens"),
			command.Toggle("producer", "the operations that a producer needs on --topic and --transactional-id"),
			command.Toggle("idempotent", "with --producer, also IdempotentWrite on the cluster"),
			command.Toggle("consumer", "the operations that a consumer needs on --topic and --group"),
			command.Texts("principal", "list only the ACLs of `User:NAME`"),
			command.Toggle("force", "remove without asking"),
			command.JSONFlag(),
		},
		Run: func(c *command.Call) error { return c.FailOnStdout("Error while executing ACL command: ", runACLs(c)) },
	}
}

func runACLs(c *command.Call) error {
	action, err := c.OneOf("list", "add", "remove")
	if err != nil {
		return err
	}
	if err := c.OnlyClass("authorizer", "AclAuthorizer"); err != nil {
		return err
	}
	targets, err := aclTargets(c)
	if err != nil {
		return err
	}
	store, err := openStore(c)
	if err != nil {
		return err
	}
	return map[string]func(*command.Call, aclStore, []aclTarget) error{"list": listACLs, "add": addACLs, "remove": removeACLs}[action](c, store, targets)
}

func describeResource(r auth.Resource) string {
	return fmt.Sprintf("ResourcePattern(resourceType=%s, name=%s, patternType=%s)", r.Type, command.Printable(r.Name), r.Pattern)
}

func describeEntries(entries []auth.Entry) string {
	lines := make([]string, len(entries))
	for i, e := range entries {
		lines[i] = fmt.Sprintf("\t(principal=%s, host=%s, operation=%s, permissionType=%s)", command.Printable(e.Principal), command.Printable(e.Host), e.Operation, e.Permission)
	}
	return " \n " + strings.Join(lines, "\n") + " \n"
}

// everyEntry selects all entries of a resource.
func everyEntry(r auth.Resource) auth.Filter {
	return auth.Filter{Type: r.Type, Name: &r.Name, Pattern: r.Pattern, Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny}
}

type aclJSON struct {
	ResourceType string `json:"resourceType"`
	Name         string `json:"name"`
	PatternType  string `json:"patternType"`
	Principal    string `json:"principal"`
	Host         string `json:"host"`
	Operation    string `json:"operation"`
	Permission   string `json:"permissionType"`
}

func listACLs(c *command.Call, store aclStore, targets []aclTarget) error {
	principals, err := readPrincipals(c, "principal")
	if err != nil {
		return err
	}
	acls, err := findACLs(c, store, targets)
	if err != nil {
		return err
	}
	var items []aclJSON
	for _, a := range acls {
		if principals == nil || slices.Contains(principals, a.Principal) {
			items = append(items, aclJSON{a.Type.String(), a.Name, a.Pattern.String(), a.Principal, a.Host, a.Operation.String(), a.Permission.String()})
		}
	}
	return command.PrintList(c, items, func() {
		if principals == nil {
			printACLs(c, acls)
		}
		for _, principal := range principals {
			c.Printf("ACLs for principal `%s`\n", command.Printable(principal))
			printACLs(c, slices.DeleteFunc(slices.Clone(acls), func(a auth.ACL) bool { return a.Principal != principal }))
		}
	})
}

func findACLs(c *command.Call, store aclStore, targets []aclTarget) (acls []auth.ACL, err error) {
	if len(targets) == 0 {
		all := everyEntry(auth.Resource{Type: kmsg.ACLResourceTypeAny, Pattern: kmsg.ACLResourcePatternTypeAny})
		all.Name = nil
		acls, err = store.Find(c.Ctx, all)
	}
	for _, target := range targets {
		found, failure := store.Find(c.Ctx, everyEntry(target.Resource))
		acls, err = append(acls, found...), cmp.Or(err, failure)
	}
	slices.SortFunc(acls, auth.ACL.Compare)
	return slices.Compact(acls), err
}

func printACLs(c *command.Call, sorted []auth.ACL) {
	var entries []auth.Entry
	for i, acl := range sorted {
		entries = append(entries, acl.Entry)
		if i+1 == len(sorted) || sorted[i+1].Resource != acl.Resource {
			c.Printf("Current ACLs for resource `%s`:%s\n", describeResource(acl.Resource), describeEntries(entries))
			entries = nil
		}
	}
}

// looksLikePattern is true of a name such as orders* or a,b. A denial of it would protect nothing.
func looksLikePattern(r auth.Resource) bool {
	return r.Name != auth.Wildcard && (strings.Contains(r.Name, "*") || r.Type == kmsg.ACLResourceTypeTopic && strings.ContainsAny(r.Name, ",|"))
}

func addACLs(c *command.Call, store aclStore, targets []aclTarget) error {
	for _, target := range targets {
		if looksLikePattern(target.Resource) {
			c.Notef("Warning: %q is taken as it stands. Repeat the option for each name, or give a prefix with --resource-pattern-type prefixed.", target.Name)
		}
		c.Printf("Adding ACLs for resource `%s`:%s\n", describeResource(target.Resource), describeEntries(target.entries))
		acls := make([]auth.ACL, len(target.entries))
		for i, e := range target.entries {
			acls[i] = auth.ACL{Resource: target.Resource, Entry: e}
		}
		if err := cmp.Or(store.Add(c.Ctx, acls)...); err != nil {
			return err
		}
	}
	return nil
}

func removeACLs(c *command.Call, store aclStore, targets []aclTarget) error {
	nextAnswer, stop := iter.Pull2(c.InputLines(""))
	defer stop()
	for _, target := range targets {
		filters, question := []auth.Filter{everyEntry(target.Resource)}, "delete all ACLs for"
		if len(target.entries) > 0 {
			filters, question = nil, "remove ACLs:"+describeEntries(target.entries)+" from"
		}
		for _, e := range target.entries {
			f := everyEntry(target.Resource)
			f.Principal, f.Host, f.Operation, f.Permission = &e.Principal, &e.Host, e.Operation, e.Permission
			filters = append(filters, f)
		}
		if !c.Bool("force") {
			c.Printf("Are you sure you want to %s resource filter `%s`? (y/n)\n", question, describeResource(target.Resource))
			answer, err, answered := nextAnswer()
			if !answered || err != nil {
				return cmp.Or(c.Ctx.Err(), errors.New("No answer came. Give --force to remove without asking."))
			}
			if !strings.EqualFold(strings.TrimSpace(answer), "y") {
				continue
			}
		}
		removals, err := store.Remove(c.Ctx, filters)
		removed := 0
		for _, r := range removals {
			removed, err = removed+len(r.ACLs), cmp.Or(err, r.Err)
		}
		if err != nil {
			return err
		}
		if removed == 0 {
			c.Notef("Warning: no ACL matched on `%s`. --list shows them; the operation, host and pattern type must be the same.", describeResource(target.Resource))
		}
	}
	return nil
}
