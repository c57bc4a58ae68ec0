package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/auth"
)

// workBeforeWaiting is the most time that is billed for the handler of a request that mostly waits.
const workBeforeWaiting = 100 * time.Microsecond

// mostlyWaits reports whether a kind of request waits in its handler for other clients, for replicas or for
// the controller. Such time does not count against request_percentage. Produce, Fetch and ListOffsets
// do much work too, so they take their own waits off the bill.
func mostlyWaits(key kmsg.Key) bool {
	switch key { //nolint:exhaustive // the others do not wait
	case kmsg.FindCoordinator, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.ConsumerGroupHeartbeat,
		kmsg.DeleteGroups, kmsg.OffsetDelete,
		kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn,
		kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.DeleteRecords,
		kmsg.ElectLeaders, kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments:
		return true
	}
	return false
}

// openBill starts to count what the request takes. As in Kafka, a login is free.
func (c *call) openBill() {
	c.bill.Open(c.handler.quotas, c.principal, c.clientID)
	if c.login != nil && (c.principal == auth.Anonymous || c.route.key == kmsg.SASLHandshake || c.route.key == kmsg.SASLAuthenticate) {
		c.bill.ExemptTime()
	}
}

// throttle ends the request's bill, and returns the reply's throttle time. The reply leaves at once,
// and the connection's next request waits that long, whether or not the client does.
func (c *call) throttle() time.Duration {
	wait := c.bill.Settle()
	if wait > 0 {
		c.conn.Mute(wait)
	}
	return wait
}

// mutations returns what admits a request's changes of partitions. From strictSince on,
// the request's versions can say THROTTLING_QUOTA_EXCEEDED.
func (c *call) mutations(strictSince int16) func(partitions int) error {
	return func(partitions int) error { return c.bill.Mutate(partitions, c.version >= strictSince) }
}
