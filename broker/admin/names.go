// Package admin holds the rules for topics, their placement and their settings,
// and writes them to ZooKeeper. The API and the --zookeeper tools both use it, so
// that they agree. Its errors carry Kafka's codes and texts.
//
// It also plans rebalances, and keeps a broker in step with the stored settings.
// Only Follower keeps state. All of it is safe for concurrent use.
package admin

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/net/wire"
)

const maxNameLength = 249

// CheckTopicName says why a name is not legal.
func CheckTopicName(name string) error {
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
	}
	var why string
	switch {
	case name == "":
		why = "the empty string is not allowed"
	case name == "." || name == "..":
		why = "'" + name + "' is not allowed"
	case len(name) > maxNameLength:
		why = "the length of '" + name + "' is longer than the max allowed length 249"
	case strings.ContainsFunc(name, illegal):
		why = "'" + name + "' contains one or more characters other than ASCII alphanumerics, '.', '_' and '-'"
	default:
		return nil
	}
	return wire.Errorf(kerr.InvalidTopicException, "Topic name is invalid: %s", why)
}

// collisionKey is the same for names that Kafka's metrics cannot tell apart.
func collisionKey(name string) string { return strings.ReplaceAll(name, ".", "_") }
