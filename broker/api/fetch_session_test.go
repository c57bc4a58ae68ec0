package api_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/embedded"
	"github.com/zurau-mq/zurau/net/client"
)

func TestLargeFetchSessionsTakeMoreSlots(t *testing.T) {
	cluster, err := embedded.Start(t.Context(), embedded.Options{Settings: map[string]string{"max.incremental.fetch.session.cache.slots": "3"}})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close() //nolint:errcheck // other tests check the shutdown
	for _, c := range []struct {
		partitions int32
		kept       bool
	}{{3000, false}, {1500, true}, {1000, false}, {10, true}, {10, false}} {
		conn, err := client.Dialer{}.Dial(t.Context(), cluster.Addrs()[0])
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		req := kmsg.NewPtrFetchRequest()
		req.Version, req.ReplicaID, req.SessionEpoch, req.Topics = 11, -1, 0, []kmsg.FetchRequestTopic{{Topic: "absent"}}
		for p := range c.partitions {
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.FetchRequestTopicPartition{Partition: p})
		}
		reply, err := conn.Do(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		if resp := reply.(*kmsg.FetchResponse); (resp.SessionID != 0) != c.kept || len(resp.Topics[0].Partitions) != int(c.partitions) {
			t.Errorf("%d partitions: session %d, and %d in the reply", c.partitions, resp.SessionID, len(resp.Topics[0].Partitions))
		}
	}
}
