package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/feature"
	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/broker/metadata"
)

// Groups serves consumer groups and their offsets.
type Groups struct {
	Coordinator *group.Coordinator
	Config      *config.Broker
	Cluster     *metadata.Cache
	Features    *feature.Switch
}

// Routes returns the requests that a group's coordinator serves.
func (g Groups) Routes() []Route {
	return []Route{
		serve(kmsg.JoinGroup, 9, g.joinGroup),
		serve(kmsg.SyncGroup, 5, g.syncGroup),
		serve(kmsg.Heartbeat, 4, g.heartbeat),
		serve(kmsg.LeaveGroup, 5, g.leaveGroup),
		serve(kmsg.ConsumerGroupHeartbeat, 1, g.consumerGroupHeartbeat).whileOn(feature.Groups),
		serve(kmsg.ConsumerGroupDescribe, 1, g.consumerGroupDescribe).whileOn(feature.Groups),
		serve(kmsg.OffsetCommit, 9, g.offsetCommit),
		serve(kmsg.TxnOffsetCommit, 5, g.txnOffsetCommit).sinceTransactions2(),
		serve(kmsg.OffsetFetch, 9, g.offsetFetch),
		serve(kmsg.OffsetDelete, 0, g.offsetDelete),
		serve(kmsg.DescribeGroups, 5, g.describeGroups),
		serve(kmsg.ListGroups, 5, g.listGroups),
		serve(kmsg.DeleteGroups, 2, g.deleteGroups),
	}
}

// withoutRepeats keeps the first of each name. A reply that repeated what a
// request repeats could be a million times its size.
func withoutRepeats[T comparable](names []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(names, func(name T) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}

// usablePartition refuses a partition whose topic is not allowed, or that does not exist.
func usablePartition(cluster *metadata.Snapshot, tp common.TopicPartition, allowed bool) error {
	if !allowed {
		return kerr.TopicAuthorizationFailed
	}
	if _, ok := cluster.Partition(tp); !ok {
		return kerr.UnknownTopicOrPartition
	}
	return nil
}
