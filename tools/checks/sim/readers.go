package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/group"
	protocol "github.com/zurau-mq/zurau/broker/group/consumer"
	"github.com/zurau-mq/zurau/broker/metadata"
)

// The readers are a group that changes between Kafka 4's protocol and the classic one. Their topic has no log: only who owns its partitions matters.
const (
	sharedTopic      = "shared"
	sharedPartitions = 5
	// readerTimeout is both a reader's session and the time that it has to give a partition up.
	readerTimeout = 3 * requestTimeout
)

var sharedTopicID = metadata.TopicID{1}

func readerSettings() protocol.Settings {
	topic := kmsg.UpdateMetadataRequestTopicState{Topic: sharedTopic, TopicID: sharedTopicID}
	for p := range int32(sharedPartitions) {
		topic.PartitionStates = append(topic.PartitionStates, kmsg.UpdateMetadataRequestTopicPartition{Partition: p})
	}
	cluster := metadata.NewCache()
	cluster.Apply(&kmsg.UpdateMetadataRequest{TopicStates: []kmsg.UpdateMetadataRequestTopicState{topic}})
	return protocol.Settings{
		SessionTimeout: readerTimeout, HeartbeatInterval: retryPause, MaxSize: 100, Assignors: []string{"uniform", "range"},
		Upgrade: true, Downgrade: true, Cluster: cluster.Load,
	}
}

// reader is one process after another of a member of the readers' group.
type reader struct {
	*sim
	number, lives int
	classic       bool // this process has the classic protocol, and is cooperative
	identity      group.Identity
	connection    uint64
	// owns is what it reads. It may do so until leaseEnd, which is when the coordinator could first remove it.
	owns     []int32
	leaseEnd time.Duration
	// told is its assignment, unless a reply may have been lost. In that case it says everything again.
	told   []int32
	unsure bool
	// A classic reader is synced while it need not join again, and led while a member has made its assignment.
	synced, led bool
}

func (s *sim) startReaders() {
	for number := range 3 {
		r := &reader{sim: s, number: number}
		s.clients.readers = append(s.clients.readers, r)
		s.afterThinkTime(r.restart)
	}
}

// restart begins a process. Reader 0 is static, unless it is classic.
func (r *reader) restart() {
	r.lives++
	r.classic, r.synced = r.chance(0.5), false
	r.identity, r.owns, r.told = group.Identity{MemberID: fmt.Sprint(r.number, "-", r.lives)}, nil, nil
	if r.classic {
		r.identity.MemberID = ""
	} else if r.number == 0 {
		r.identity.InstanceID = new("static")
	}
	r.act()
}

// act sends one request, as a client would.
func (r *reader) act() {
	if r.clock >= r.leaseEnd && len(r.owns) > 0 {
		r.owns, r.identity.Generation, r.synced = nil, 0, false
	}
	if r.chance(0.7) { // the application takes its time to let go
		r.owns = slices.DeleteFunc(r.owns, func(p int32) bool { return !slices.Contains(r.told, p) })
	}
	switch {
	case r.chance(0.01): // a crash
		r.owns = nil
		r.afterThinkTime(r.restart)
	case r.synced:
		r.classicHeartbeat(r.chance(0.05))
	case r.classic:
		r.joinAndSync()
	default:
		r.heartbeat(r.identity.Generation > 0 && r.chance(0.05))
	}
}

// send has serve run at the coordinator, and calls done unless that fails.
func (r *reader) send(how delivery, serve func(*groupCoordinator, func(error)), done func(sent time.Duration)) {
	sent := r.clock
	r.request(offsets, how, requestTimeout, func(p *process, reply func(error)) {
		if sh, ok := coordinatorOf[*groupCoordinator](p, offsets); ok {
			serve(sh, reply)
		} else {
			reply(kerr.NotCoordinator)
		}
	}, func(err error) {
		r.unsure, r.synced = err != nil, r.synced && err == nil
		switch {
		case err == nil:
			done(sent)
			return
		case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.FencedMemberEpoch), errors.Is(err, kerr.FencedInstanceID), errors.Is(err, kerr.GroupIDNotFound):
			r.owns, r.identity.Generation = nil, 0
			if r.classic {
				r.identity.MemberID = ""
			}
		default:
			r.connection++
		}
		r.afterThinkTime(r.act)
	})
}

func (r *reader) heartbeat(leaves bool) {
	req := &kmsg.ConsumerGroupHeartbeatRequest{MemberID: r.identity.MemberID, InstanceID: r.identity.InstanceID, MemberEpoch: r.identity.Generation, RebalanceTimeoutMillis: -1}
	if r.unsure || req.MemberEpoch == 0 {
		req.RebalanceTimeoutMillis, req.SubscribedTopicNames = int32(time.Hour.Milliseconds()), []string{sharedTopic}
		req.ServerAssignor = new([]string{"uniform", "range"}[r.lives%2])
	}
	if req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}; len(r.owns) > 0 {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: sharedTopicID, Partitions: slices.Clone(r.owns)})
	}
	if leaves {
		r.owns, r.identity.Generation, req.MemberEpoch = nil, 0, -1
		if req.InstanceID != nil {
			req.MemberEpoch = -2
		}
		r.identity.MemberID += "+" // as the next process, should the reply be lost
	}
	var resp *kmsg.ConsumerGroupHeartbeatResponse
	connection := r.connection
	r.send(once, func(sh *groupCoordinator, reply func(error)) {
		sh.step(readers, &group.ConsumerHeartbeat{Request: req, Connection: connection, Reply: func(o protocol.Outcome) {
			resp = o.Response
			reply(o.Err)
		}})
	}, func(sent time.Duration) {
		if leaves {
			r.afterThinkTime(r.restart)
			return
		}
		if a := resp.Assignment; a != nil {
			r.told = nil
			for _, t := range a.Topics {
				r.told = t.Partitions
			}
		}
		r.follow(resp.MemberEpoch, sent)
	})
}

// follow starts to read what the reader has been given, in answer to a request that it sent at some time.
func (r *reader) follow(epoch int32, sent time.Duration) {
	r.identity.Generation, r.leaseEnd = epoch, sent+readerTimeout
	for _, p := range r.told {
		r.clients.read[p] = r.clock
		if !slices.Contains(r.owns, p) {
			r.checkSoleOwner(r, p)
			r.owns = append(r.owns, p)
			r.summary.Handovers++
		}
	}
	r.afterThinkTime(r.act)
}

func (s *sim) checkSoleOwner(next *reader, partition int32) {
	s.tracef("reader %s takes partition %d in epoch %d", next.identity.MemberID, partition, next.identity.Generation)
	for _, r := range s.clients.readers {
		if slices.Contains(r.owns, partition) && s.clock < r.leaseEnd {
			s.fail(checkOneOwner, "readers %s and %s both have partition %d", r.identity.MemberID, next.identity.MemberID, partition)
		}
	}
}
