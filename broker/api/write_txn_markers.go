package api

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// writeTxnMarkers serves v0-2. A coordinator ends a transaction with it, and an
// operator aborts one that hangs. v2 names the version of the transaction.
func (r *Records) writeTxnMarkers(c *call, req *kmsg.WriteTxnMarkersRequest) kmsg.Response {
	if c.can(opAlter, clusterResource, clusterName) || c.mayCluster() {
		resp := r.Replicas.WriteTxnMarkers(c.ctx, req)
		// The coordinators of Kafka and Zurau call themselves so. Anyone may, so the right counts too.
		if !strings.HasPrefix(c.clientID, "broker-") || !c.can(opClusterAction, clusterResource, clusterName) {
			c.caller.log.Changes(c.caller.Caller, req, resp)
		}
		return resp
	}
	resp := kmsg.NewPtrWriteTxnMarkersResponse()
	for _, m := range req.Markers {
		marker := kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
		for _, t := range m.Topics {
			topic := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: p, ErrorCode: kerr.ClusterAuthorizationFailed.Code})
			}
			marker.Topics = append(marker.Topics, topic)
		}
		resp.Markers = append(resp.Markers, marker)
	}
	return resp
}
