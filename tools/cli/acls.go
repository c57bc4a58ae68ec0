package cli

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
)

func aclsCommand() command {
	return command{
		name:    "acls",
		classic: "kafka-acls.sh",
		classes: []string{"kafka.admin.AclCommand"},
		summary: "List, add or remove ACLs.",
		examples: []string{
			"kafka-acls.sh --zookeeper localhost:2181 --add --allow-principal User:alice --producer --topic first",
			"kafka-acls.sh --bootstrap-server localhost:9092 --command-config admin.properties --list",
		},
		flags: []cli.Flag{
			bootstrapFlag(), commandConfigFlag(), zookeeperFlag(),
			texts("authorizer-properties", "`zookeeper.connect=HOST:PORT`, the older form of --zookeeper"),
			toggle("list", "list the ACLs"), toggle("add", "add ACLs"), toggle("remove", "remove ACLs"),
			texts("topic", "a topic's `NAME`; * is every topic"),
			texts("group", "a group's `ID`; * is every group"),
			texts("transactional-id", "a transactional `ID`; * is every one"),
			toggle("cluster", "the cluster itself"),
			textOr("resource-pattern-type", "literal", "`literal` or prefixed; to list or remove also any, or match for all that bear on the name"),
			texts("allow-principal", "allow `User:NAME`; User:* is everyone"),
			texts("deny-principal", "deny `User:NAME`, whatever allows it"),
			texts("allow-host", "allow only from this `IP` address"),
			texts("deny-host", "deny only from this `IP` address"),
			texts("operation", "`All` unless given, or Read, Write, Create, Delete, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite"),
			toggle("producer", "the operations that a producer needs on --topic and --transactional-id"),
			toggle("idempotent", "with --producer, also IdempotentWrite on the cluster"),
			toggle("consumer", "the operations that a consumer needs on --topic and --group"),
			texts("principal", "list only the ACLs of `User:NAME`"),
			toggle("force", "remove without asking"),
			jsonFlag(),
		},
		run: func(c *call) error { return c.failOnStdout("Error while executing ACL command: ", runACLs(c)) },
	}
}

func runACLs(c *call) error {
	action, err := c.oneOf("list", "add", "remove")
	if err != nil {
		return err
	}
	targets, err := aclTargets(c)
	if err != nil {
		return err
	}
	store, done, err := c.connectACLs()
	if err != nil {
		return err
	}
	defer done()
	return map[string]func(*call, aclStore, []aclTarget) error{"list": listACLs, "add": addACLs, "remove": removeACLs}[action](c, store, targets)
}

func describeResource(r auth.Resource) string {
	return fmt.Sprintf("ResourcePattern(resourceType=%s, name=%s, patternType=%s)", r.Type, printable(r.Name), r.Pattern)
}

func describeEntries(entries []auth.Entry) string {
	lines := make([]string, len(entries))
	for i, e := range entries {
		lines[i] = fmt.Sprintf("\t(principal=%s, host=%s, operation=%s, permissionType=%s)", printable(e.Principal), printable(e.Host), e.Operation, e.Permission)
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

func listACLs(c *call, store aclStore, targets []aclTarget) error {
	principals, err := c.principals("principal")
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
	return printList(c, items, func() {
		if principals == nil {
			printACLs(c, acls)
		}
		for _, principal := range principals {
			c.printf("ACLs for principal `%s`\n", printable(principal))
			printACLs(c, slices.DeleteFunc(slices.Clone(acls), func(a auth.ACL) bool { return a.Principal != principal }))
		}
	})
}

func findACLs(c *call, store aclStore, targets []aclTarget) (acls []auth.ACL, err error) {
	if len(targets) == 0 {
		all := everyEntry(auth.Resource{Type: kmsg.ACLResourceTypeAny, Pattern: kmsg.ACLResourcePatternTypeAny})
		all.Name = nil
		acls, err = store.Find(c.ctx, all)
	}
	for _, target := range targets {
		found, failure := store.Find(c.ctx, everyEntry(target.Resource))
		acls, err = append(acls, found...), cmp.Or(err, failure)
	}
	slices.SortFunc(acls, auth.ACL.Compare)
	return slices.Compact(acls), err
}

func printACLs(c *call, sorted []auth.ACL) {
	var entries []auth.Entry
	for i, acl := range sorted {
		if entries = append(entries, acl.Entry); i+1 == len(sorted) || sorted[i+1].Resource != acl.Resource {
			c.printf("Current ACLs for resource `%s`:%s\n", describeResource(acl.Resource), describeEntries(entries))
			entries = nil
		}
	}
}

// looksLikePattern is true of a name such as orders* or a,b. A denial of it would protect nothing.
func looksLikePattern(r auth.Resource) bool {
	return r.Name != auth.Wildcard && (strings.Contains(r.Name, "*") || r.Type == kmsg.ACLResourceTypeTopic && strings.ContainsAny(r.Name, ",|"))
}

func addACLs(c *call, store aclStore, targets []aclTarget) error {
	for _, target := range targets {
		if looksLikePattern(target.Resource) {
			c.notef("Warning: %q is taken as it stands. Repeat the option for each name, or give a prefix with --resource-pattern-type prefixed.", target.Name)
		}
		c.printf("Adding ACLs for resource `%s`:%s\n", describeResource(target.Resource), describeEntries(target.entries))
		acls := make([]auth.ACL, len(target.entries))
		for i, e := range target.entries {
			acls[i] = auth.ACL{Resource: target.Resource, Entry: e}
		}
		if err := cmp.Or(store.Add(c.ctx, acls)...); err != nil {
			return err
		}
	}
	return nil
}

func removeACLs(c *call, store aclStore, targets []aclTarget) error {
	nextAnswer, stop := iter.Pull2(c.inputLines(""))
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
			c.printf("Are you sure you want to %s resource filter `%s`? (y/n)\n", question, describeResource(target.Resource))
			answer, err, answered := nextAnswer()
			if !answered || err != nil {
				return cmp.Or(c.ctx.Err(), errors.New("No answer came. Give --force to remove without asking."))
			}
			if !strings.EqualFold(strings.TrimSpace(answer), "y") {
				continue
			}
		}
		removals, err := store.Remove(c.ctx, filters)
		removed := 0
		for _, r := range removals {
			removed, err = removed+len(r.ACLs), cmp.Or(err, r.Err)
		}
		if err != nil {
			return err
		}
		if removed == 0 {
			c.notef("Warning: no ACL matched on `%s`. --list shows them; the operation, host and pattern type must be the same.", describeResource(target.Resource))
		}
	}
	return nil
}
