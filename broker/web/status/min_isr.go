package status

import (
	"context"
	"maps"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/metadata"
)

// minISRs has min.insync.replicas by leader, and then by topic. Only a leader knows it: brokers' defaults
// may differ, and a broker need not have read the settings of a topic of which it has no replica.
type minISRs map[int32]map[string]int

// askMinISRs asks only about topics with a replica out of sync.
func (v *snapshot) askMinISRs(ctx context.Context, peers *metadata.Peers) minISRs {
	wanted := map[int32][]kmsg.DescribeConfigsRequestResource{}
	for tp, p := range v.partitions {
		list := wanted[p.Leader]
		if p.Leader >= 0 && len(p.ISR) < len(p.Replicas) && (list == nil || list[len(list)-1].ResourceName != tp.Topic) {
			wanted[p.Leader] = append(list, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: tp.Topic, ConfigNames: []string{"min.insync.replicas"},
			})
		}
	}
	return askEach(maps.Keys(wanted), func(leader int32) (map[string]int, bool) {
		resp, err := peers.Ask(ctx, leader, &kmsg.DescribeConfigsRequest{Version: 1, Resources: wanted[leader]})
		if err != nil {
			return nil, false
		}
		found := map[string]int{}
		for _, r := range resp.(*kmsg.DescribeConfigsResponse).Resources {
			if len(r.Configs) == 1 && r.Configs[0].Value != nil {
				found[r.ResourceName], _ = strconv.Atoi(*r.Configs[0].Value) // 0 stands for unknown
			}
		}
		return found, len(found) > 0
	})
}

// minISR is what the leader says, or said last. Failing that it is what this broker would apply.
func (v *snapshot) minISR(tp common.TopicPartition, p metadata.Partition) int {
	replicas := len(p.Replicas) - len(v.moves[tp])
	if told := v.minISRs[p.Leader][tp.Topic]; told > 0 {
		return min(told, replicas)
	}
	return v.config.Topic(tp.Topic).MinISR(replicas)
}
