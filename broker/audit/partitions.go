package audit

import (
	"cmp"
	"fmt"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
)

// This file has the changes that are made partition by partition.

func partitionFields(topic string, partition int32, key, value string) logrus.Fields {
	return logrus.Fields{"topic": common.Clip(topic), "partition": partition, key: value}
}

func (out changeLines) reassign(req *kmsg.AlterPartitionAssignmentsRequest, resp *kmsg.AlterPartitionAssignmentsResponse) {
	codes := map[common.TopicPartition]int16{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			codes[common.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = p.ErrorCode
		}
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			code, what := cmp.Or(resp.ErrorCode, codes[common.TopicPartition{Topic: t.Topic, Partition: p.Partition}]), "reassignment begun"
			if p.Replicas == nil {
				what = "reassignment cancelled"
			}
			out.add(code, what, partitionFields(t.Topic, p.Partition, "replicas", show(p.Replicas)))
		}
	}
}

func (out changeLines) elect(req *kmsg.ElectLeadersRequest, resp *kmsg.ElectLeadersResponse) {
	kind := "preferred"
	if req.ElectionType != 0 {
		kind = "unclean"
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			out.add(cmp.Or(resp.ErrorCode, p.ErrorCode), "leader elected", partitionFields(t.Topic, p.Partition, "election", kind))
		}
	}
}

// moveReplicas relies on a reply that has the request's order, as deleteRecords does.
func (out changeLines) moveReplicas(req *kmsg.AlterReplicaLogDirsRequest, resp *kmsg.AlterReplicaLogDirsResponse) {
	answers := resp.Topics
	for _, dir := range req.Dirs {
		for _, t := range answers[:len(dir.Topics)] {
			for _, p := range t.Partitions {
				out.add(p.ErrorCode, "move to a directory begun", partitionFields(t.Topic, p.Partition, "directory", common.Clip(dir.Dir)))
			}
		}
		answers = answers[len(dir.Topics):]
	}
}

func (out changeLines) deleteRecords(req *kmsg.DeleteRecordsRequest, resp *kmsg.DeleteRecordsResponse) {
	for i, t := range resp.Topics {
		for j, p := range t.Partitions {
			before := max(p.LowWatermark, req.Topics[i].Partitions[j].Offset)
			out.add(p.ErrorCode, "records deleted", partitionFields(t.Topic, p.Partition, "before_offset", fmt.Sprint(before)))
		}
	}
}

func (out changeLines) deleteOffsets(req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse) {
	if resp.ErrorCode != 0 {
		out.add(resp.ErrorCode, "offset deleted", logrus.Fields{"group": common.Clip(req.Group)})
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			out.add(p.ErrorCode, "offset deleted", partitionFields(t.Topic, p.Partition, "group", common.Clip(req.Group)))
		}
	}
}
