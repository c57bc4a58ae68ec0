package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/net/wire"
)

// describeProducers serves v0. Any replica answers, so that they can be compared.
func (r *Records) describeProducers(c *call, req *kmsg.DescribeProducersRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeProducersResponse()
	for _, t := range req.Topics {
		topic, allowed := kmsg.DescribeProducersResponseTopic{Topic: t.Topic}, c.mayTopic(t.Topic)
		for _, index := range t.Partitions {
			p, err := r.partition(allowed, t.Topic, index)
			if admin.CheckTopicName(t.Topic) != nil {
				err = kerr.InvalidTopicException
			}
			out := kmsg.DescribeProducersResponseTopicPartition{Partition: index, ErrorCode: wire.Code(err)}
			if err == nil {
				for _, producer := range p.Producers() {
					out.ActiveProducers = append(out.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
						ProducerID: producer.ID, ProducerEpoch: int32(producer.Epoch), LastSequence: producer.LastSequence,
						LastTimestamp: producer.LastTimestamp, CoordinatorEpoch: producer.CoordinatorEpoch, CurrentTxnStartOffset: producer.TxnStart,
					})
				}
			}
			topic.Partitions = append(topic.Partitions, out)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
