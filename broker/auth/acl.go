package auth

import (
	"cmp"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/zkmeta"
)

const (
	// ClusterName is the name of the one cluster resource.
	ClusterName = "kafka-cluster"
	// Wildcard is every resource as a literal name, and every host.
	Wildcard = "*"
	everyone = userPrefix + Wildcard
)

// Resource is what an ACL is about: one name, or all that begin with it.
type Resource struct {
	Type    kmsg.ACLResourceType
	Name    string
	Pattern kmsg.ACLResourcePatternType
}

// Entry allows or denies a principal an operation from a host.
type Entry struct {
	Principal, Host string
	Operation       kmsg.ACLOperation
	Permission      kmsg.ACLPermissionType
}

// ACL is one entry of a resource.
type ACL struct {
	Resource
	Entry
}

// Compare orders ACLs by resource, then by entry.
func (a ACL) Compare(b ACL) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Pattern, b.Pattern),
		cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
}

// Operations lists those that some request needs on a type of resource.
func Operations(kind kmsg.ACLResourceType) (operations []kmsg.ACLOperation) {
	for name := range strings.FieldsSeq(operationsOn[kind]) {
		operations = append(operations, numberOf[kmsg.ACLOperation](operationNames, name))
	}
	return operations
}

var operationsOn = map[kmsg.ACLResourceType]string{
	kmsg.ACLResourceTypeTopic:           "Read Write Create Delete Alter Describe DescribeConfigs AlterConfigs",
	kmsg.ACLResourceTypeGroup:           "Read Delete Describe",
	kmsg.ACLResourceTypeCluster:         "Create Alter Describe ClusterAction DescribeConfigs AlterConfigs IdempotentWrite",
	kmsg.ACLResourceTypeTransactionalId: "Write Describe",
	kmsg.ACLResourceTypeDelegationToken: "Describe",
	kmsg.ACLResourceTypeUser:            "CreateTokens DescribeTokens",
}

// The names in ZooKeeper, by their numbers on the wire.
var (
	typeNames       = []string{2: "Topic", "Group", "Cluster", "TransactionalId", "DelegationToken", "User"}
	permissionNames = []string{2: "Deny", "Allow"}
	operationNames  = []string{
		2: "All", "Read", "Write", "Create", "Delete", "Alter", "Describe", "ClusterAction", "DescribeConfigs", "AlterConfigs", "IdempotentWrite",
		"CreateTokens", "DescribeTokens",
	}
)

func nameOf[N ~int8](names []string, n N) string {
	if n < 0 || int(n) >= len(names) {
		return ""
	}
	return names[n]
}

// numberOf gives 0, which is UNKNOWN, for a name that it does not know.
func numberOf[N ~int8](names []string, name string) N {
	for n, known := range names {
		if strings.EqualFold(known, name) {
			return N(n)
		}
	}
	return 0
}

func (r Resource) stored() zkmeta.ACLResource {
	return zkmeta.ACLResource{Type: nameOf(typeNames, r.Type), Name: r.Name, Prefixed: r.Pattern == kmsg.ACLResourcePatternTypePrefixed}
}

func resourceOf(stored zkmeta.ACLResource) Resource {
	r := Resource{numberOf[kmsg.ACLResourceType](typeNames, stored.Type), stored.Name, kmsg.ACLResourcePatternTypeLiteral}
	if stored.Prefixed {
		r.Pattern = kmsg.ACLResourcePatternTypePrefixed
	}
	return r
}

func (e Entry) stored() zkmeta.ACLEntry {
	return zkmeta.ACLEntry{Principal: e.Principal, Host: e.Host, Operation: nameOf(operationNames, e.Operation), Permission: nameOf(permissionNames, e.Permission)}
}

func entryOf(stored zkmeta.ACLEntry) Entry {
	return Entry{
		stored.Principal, stored.Host,
		numberOf[kmsg.ACLOperation](operationNames, stored.Operation), numberOf[kmsg.ACLPermissionType](permissionNames, stored.Permission),
	}
}

// check says why an ACL cannot be stored.
func (a ACL) check() error {
	switch resource, entry := a.Resource.stored(), a.Entry.stored(); {
	case resource.Type == "" || entry.Operation == "" || entry.Permission == "" || !resource.Prefixed && a.Pattern != kmsg.ACLResourcePatternTypeLiteral:
		return wire.Errorf(kerr.InvalidRequest, "An ACL needs a definite resource type, pattern type, operation and permission")
	case a.Type == kmsg.ACLResourceTypeCluster && a.Name != ClusterName:
		return wire.Errorf(kerr.InvalidRequest, "The only valid name for the CLUSTER resource is %s", ClusterName)
	case a.Name == "":
		return wire.Errorf(kerr.InvalidRequest, "Invalid empty resource name")
	case !resource.Valid():
		return wire.Errorf(kerr.InvalidRequest, "ZooKeeper cannot hold ACLs for the name %q", a.Name)
	case !strings.Contains(a.Principal, ":"):
		return wire.Errorf(kerr.InvalidRequest, "A principal is TYPE:NAME, such as User:alice, not %q", a.Principal)
	}
	return nil
}

// Filter selects ACLs. A nil text or an ANY matches all. The pattern MATCH
// selects every ACL that bears on Name.
type Filter struct {
	Type       kmsg.ACLResourceType
	Name       *string
	Pattern    kmsg.ACLResourcePatternType
	Principal  *string
	Host       *string
	Operation  kmsg.ACLOperation
	Permission kmsg.ACLPermissionType
}

// Valid is false if the filter has an UNKNOWN part.
func (f Filter) Valid() bool {
	return (f.Type == kmsg.ACLResourceTypeAny || nameOf(typeNames, f.Type) != "") &&
		(f.Operation == kmsg.ACLOperationAny || nameOf(operationNames, f.Operation) != "") &&
		(f.Permission == kmsg.ACLPermissionTypeAny || nameOf(permissionNames, f.Permission) != "") &&
		f.Pattern >= kmsg.ACLResourcePatternTypeAny && f.Pattern <= kmsg.ACLResourcePatternTypePrefixed
}

func (f Filter) matchesResource(r Resource) bool {
	switch {
	case f.Type != kmsg.ACLResourceTypeAny && f.Type != r.Type:
		return false
	case f.Pattern != kmsg.ACLResourcePatternTypeMatch:
		return (f.Pattern == kmsg.ACLResourcePatternTypeAny || f.Pattern == r.Pattern) && (f.Name == nil || *f.Name == r.Name)
	case f.Name == nil:
		return true
	case r.Pattern == kmsg.ACLResourcePatternTypePrefixed:
		return strings.HasPrefix(*f.Name, r.Name)
	}
	return r.Name == *f.Name || r.Name == Wildcard
}

func (f Filter) matchesEntry(e Entry) bool {
	return (f.Principal == nil || *f.Principal == e.Principal) && (f.Host == nil || *f.Host == e.Host) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == e.Operation) && (f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == e.Permission)
}
