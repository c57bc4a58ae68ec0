package zkmeta

import (
	"context"

	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// Session is a ZooKeeper session, with the cluster's znodes sorted by subject.
type Session struct {
	*zkclient.Session

	Cluster       ClusterZnodes
	Brokers       Brokers
	Incarnations  Incarnations
	History       History
	Controller    ControllerZnodes
	Topics        Topics
	Partitions    Partitions
	Admin         AdminRequests
	Configs       Configs
	ACLs          ACLs
	Tokens        Tokens
	Notifications Notifications
	Consumers     Consumers
	Offsets       Offsets
	ProducerIDs   ProducerIDs
	Eligible      EligibleZnodes
	Protection    Protection
}

// Connect opens a session. The context bounds only the opening.
func Connect(ctx context.Context, opts zkclient.Options) (*Session, error) {
	raw, err := zkclient.Connect(ctx, opts, zkclient.Tree{Access: accessTo, Landmark: clusterIDPath})
	if err != nil {
		return nil, err
	}
	s := new(Session)
	*s = Session{
		Session:       raw,
		Cluster:       ClusterZnodes{s},
		Brokers:       Brokers{s},
		Incarnations:  Incarnations{s},
		History:       History{s},
		Controller:    ControllerZnodes{s},
		Topics:        Topics{s},
		Partitions:    Partitions{s},
		Admin:         AdminRequests{s},
		Configs:       Configs{s},
		ACLs:          ACLs{s},
		Tokens:        Tokens{s},
		Notifications: Notifications{s},
		Consumers:     Consumers{s},
		Offsets:       Offsets{s},
		ProducerIDs:   ProducerIDs{s},
		Eligible:      EligibleZnodes{s},
		Protection:    Protection{s},
	}
	return s, nil
}
