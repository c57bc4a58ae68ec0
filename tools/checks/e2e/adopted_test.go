package e2e

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/tools/checks/harness"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

func TestAnAdoptedZooKeeperIsLeftAlone(t *testing.T) {
	e := unstarted(t, harness.Options{Brokers: 1, Settings: settings{"offsets.topic.replication.factor": "1"}})
	b := e.Brokers[0]
	if b.Kind != harness.Zurau {
		t.Skip("it runs zurau check")
	}
	delete(b.Settings, "zookeeper.session.timeout.ms")
	e.ok(harness.StartZooKeeper(e.ctx, e.ZooKeeper...))
	must(e.zk().CreateWithParents(e.ctx, zkclient.CreateOp("/cluster/id", []byte(`{"version":"1","id":"MkU3OEVBNTcwNTJENDM2Qk"}`), zkclient.Persistent)))(e)
	e.ok(e.zk().Offsets.Set(e.ctx, "old", map[common.TopicPartition]int64{{Topic: "t"}: 15}))
	e.ok(b.Start(e.ctx))

	timeout := ask(e, b, &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1", ConfigNames: []string{"zookeeper.session.timeout.ms"},
	}}}).Resources[0].Configs[0].Value
	equal(e, "the session timeout", *timeout, "18000")
	report := e.output("", "zurau check %s", b.PropertiesFile())
	e.contains(report, "offsets.zookeeper.copy: It is off")
	e.contains(report, "/consumers/old (1)")
	e.contains(e.output("", "zurau check %s --override offsets.zookeeper.copy=true", b.PropertiesFile()), "offsets.zookeeper.copy: It is on")
	leftover := e.shell("", "zurau check %s --override quota.producer.default=1000 --override inter.broker.protocol.version=2.8", b.PropertiesFile())
	equal(e, "the status with a quota that the running broker may not read", leftover.Status, 1)
	e.contains(leftover.Stdout, "quota.producer.default: The running broker is not Kafka 2")
	e.ok(e.zk().Configs.Update(e.ctx, "clients/c", func(values map[string]string) error {
		values["request_percentage"] = "-1"
		return nil
	}))
	failed := e.shell("", "zurau check %s", b.PropertiesFile())
	equal(e, "the status with a quota that cannot be used", failed.Status, 1)
	e.contains(failed.Stdout, "/config/clients/c: request_percentage")

	topic := e.topic(harness.Topic{Name: "t", Partitions: 1, Replicas: 1})
	old, fresh := e.groupNamed("old"), e.group()
	equal(e, "the offset of a group that has only a znode", old.committed(topic), -1)
	e.code("committing", old.commit(topic, 3), nil)
	e.code("committing", fresh.commit(topic, 3), nil)
	e.code("deleting the group", ask(e, b, &kmsg.DeleteGroupsRequest{Groups: []string{old.id}}).Groups[0].ErrorCode, nil)
	must(e.admin().DeleteTopic(e.ctx, topic.name))(e)
	eventually(e, "the topic's znode", noZnode, func() string { return e.znode("/brokers/topics/t") })
	equal(e, "the checkpoint", e.znode(old.offsetPath(topic)), "15")
	equal(e, "its parent", e.znode("/consumers/old/offsets/t"), "")
	equal(e, "the groups in ZooKeeper", must(e.zk().Consumers.Groups(e.ctx))(e), []string{"old"})
}
