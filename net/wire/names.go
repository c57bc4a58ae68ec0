package wire

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kafkaSpelling turns kmsg's names of requests into Kafka's.
var kafkaSpelling = strings.NewReplacer("SASL", "Sasl", "ACL", "Acl", "ISR", "Isr", "ID", "Id", "SCRAM", "Scram", "PartitionAssignments", "PartitionReassignments")

// RequestName is a request's name as Kafka spells it, such as InitProducerId.
func RequestName(key kmsg.Key) string { return kafkaSpelling.Replace(key.Name()) }

// ErrorName is an error code's name as Kafka spells it, such as NOT_ENOUGH_REPLICAS.
func ErrorName(code int16) string {
	switch code {
	case 0:
		return "NONE"
	case kerr.NotLeaderForPartition.Code:
		return "NOT_LEADER_OR_FOLLOWER"
	}
	return kerr.TypedErrorForCode(code).Message
}
