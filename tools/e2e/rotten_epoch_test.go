package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/tools/harness"
)

func TestFollowerReportsABatchWhoseEpochHasRotted(t *testing.T) {
	e := zurauCluster(t, 2)
	topic := e.topic(harness.Topic{Assignment: [][]int32{{1, 2}}})
	leader, follower := e.Broker(1), e.Broker(2)
	e.ok(follower.Stop(e.ctx))
	topic.waitForISR(leader.ID)
	topic.write(plain("a"))
	e.ok(leader.Stop(e.ctx))
	path := must(leader.PartitionFiles(topic.name, 0, ".log"))(e)[0]
	data := must(os.ReadFile(path))(e)
	batch.Batch(data).SetLeaderEpoch(1 << 20)
	e.ok(os.WriteFile(path, data, 0o644))
	e.contains(e.shell("", "zurau verify %s", leader.LogDirs()[0]).Stdout, "its batch has 1048576")

	e.ok(e.Start(e.ctx))
	eventually(e, "whether the follower has logged it", true, func() bool {
		logged := string(must(os.ReadFile(follower.LogFile()))(e))
		return strings.Contains(logged, "a batch of epoch 1048576 at offset 0") && strings.Contains(logged, "zurau verify")
	})
}
