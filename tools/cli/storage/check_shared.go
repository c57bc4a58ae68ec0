package storage

import (
	"errors"
	"fmt"
	"strings"

	"github.com/zurau-mq/zurau/broker/admin"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/quota"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// namedGroups is how many groups a finding names.
const namedGroups = 10

// checkOffsetZnodes says what copies of offsets would overwrite in a cluster that Kafka made.
func (k *brokerCheck) checkOffsetZnodes(session *zkmeta.Session, settings *config.Broker, cluster zkmeta.Cluster) error {
	if cluster.Native {
		return nil
	}
	groups, err := session.Consumers.Groups(k.Ctx)
	if err != nil {
		return zkclient.Ignore(err, zkclient.ErrNoAuth) // then no copy could be made either
	}
	trees, err := zkclient.ReadEach(k.Ctx, groups, session.Offsets.Tree)
	var owners []string
	total := 0
	for i, tree := range trees {
		if n := countExternal(tree); n > 0 {
			owners, total = append(owners, fmt.Sprintf("%s (%d)", zkmeta.GroupPath(groups[i]), n)), total+n
		}
	}
	if total == 0 {
		return err
	}
	if more := len(owners) - namedGroups; more > 0 {
		owners = append(owners[:namedGroups], fmt.Sprintf("and %d more groups", more))
	}
	state, remedy := "It is off in this cluster. Turned on, it", "Leave it off while anything else uses those znodes."
	if settings.IsSet("offsets.zookeeper.copy") && settings.OffsetsZookeeperCopy {
		state, remedy = "It is on, so it", "Remove it if anything else uses those znodes."
	}
	k.add(config.Advice, "offsets.zookeeper.copy", fmt.Sprintf("%s would start groups from the %d offsets that others have written to ZooKeeper, and overwrite them: %s",
		state, total, strings.Join(owners, ", ")), remedy)
	return err
}

// countExternal counts the znodes that are no coordinator's copies.
func countExternal(tree zkclient.Found[*zkmeta.OffsetTree]) (n int) {
	if tree.Err != nil {
		return 0 // a broker leaves alone a group that it cannot read
	}
	for _, node := range tree.Value.Nodes() {
		if !node.Copy {
			n++
		}
	}
	return n
}

// checkQuotas gives the quotas in ZooKeeper to the code that would enforce them.
func (k *brokerCheck) checkQuotas(session *zkmeta.Session, settings *config.Broker) error {
	entities, err := admin.Entities(k.Ctx, session, zkmeta.UserConfigs, zkmeta.ClientConfigs, zkmeta.IPConfigs)
	if err != nil {
		return err
	}
	setters := quota.New(config.NewLive(settings), nil).Setters()
	stored, err := session.Configs.GetAll(k.Ctx, entities)
	for i, found := range stored {
		kind, name := entities[i].Split()
		switch {
		case errors.Is(found.Err, zkclient.ErrNoNode):
		case found.Err != nil:
			k.add(config.Blocking, "/config/"+string(entities[i]), found.Err.Error(), "Repair or delete the znode.")
		default:
			if err := setters[kind](name, found.Value); err != nil {
				k.add(config.Differs, "/config/"+string(entities[i]), err.Error(), "Change it with kafka-configs.sh.")
			}
		}
	}
	return err
}
