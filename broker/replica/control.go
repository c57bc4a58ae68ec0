package replica

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica/isr"
	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/net/wire"
)

// writeWait is how long a request of the controller waits for writes that are under way.
const writeWait = 250 * time.Millisecond

// Orphans knows the logs that ZooKeeper did not assign to the broker when it registered.
type Orphans interface {
	// Unknown reports that ZooKeeper had no topic with the log's id.
	Unknown(*logstore.Log) bool
	// Unassigned reports that it had the partition, but only on other brokers.
	Unassigned(*logstore.Log) bool
}

// Admit checks a request from the controller against the epochs of the controller and of this
// broker. While the broker is not registered it waits: only the new registration's epoch tells a
// request for it from one that was meant for an earlier registration.
func (m *Manager) Admit(ctx context.Context, controllerEpoch int32, brokerEpoch int64) error {
	if err := m.lockControl(ctx, controllerEpoch, brokerEpoch); err != nil {
		return err
	}
	m.control.Unlock()
	return nil
}

// lockControl is Admit that keeps control locked if it succeeds.
func (m *Manager) lockControl(ctx context.Context, controllerEpoch int32, brokerEpoch int64) error {
	m.control.Lock()
	for m.BrokerEpoch() < 0 {
		registered := m.registered
		m.control.Unlock()
		select {
		case <-registered:
		case <-ctx.Done():
			return kerr.StaleBrokerEpoch
		case <-m.ctx.Done():
			return kerr.StaleBrokerEpoch
		}
		m.control.Lock()
	}
	var err error
	switch {
	case brokerEpoch >= 0 && brokerEpoch < m.BrokerEpoch():
		err = kerr.StaleBrokerEpoch
	case controllerEpoch < m.controllerEpoch:
		err = kerr.StaleControllerEpoch
	default:
		m.controllerEpoch = controllerEpoch
		return nil
	}
	m.control.Unlock()
	return err
}

// unlockControl ends a change of roles. It stops the fetchers that have no partition left.
func (m *Manager) unlockControl() {
	for key, f := range m.fetchers {
		if f.assigned == 0 {
			f.cancel()
			delete(m.fetchers, key)
		}
	}
	close(*m.rolesChanged.Swap(new(make(chan struct{}))))
	m.control.Unlock()
}

// ApplyLeaderAndIsr creates the logs that are missing, and makes each partition a leader or a follower.
func (m *Manager) ApplyLeaderAndIsr(ctx context.Context, req *kmsg.LeaderAndISRRequest) *kmsg.LeaderAndISRResponse {
	changes := roleChangesOf(req)
	err := m.lockControl(ctx, req.ControllerEpoch, req.BrokerEpoch)
	if err == nil {
		m.apply(changes, time.Now().Add(writeWait))
		m.unlockControl()
	}

	resp := req.ResponseKind().(*kmsg.LeaderAndISRResponse)
	resp.ErrorCode = wire.Code(err)
	for i, c := range changes {
		if err != nil {
			c.err = err
		}
		// Replies name topics by id from v5, and by name before. Each version encodes its own list.
		result := kmsg.LeaderAndISRResponseTopicPartition{Topic: c.id.Topic, Partition: c.id.Partition, ErrorCode: wire.Code(c.err)}
		resp.Partitions = append(resp.Partitions, result)
		if i == 0 || c.id.Topic != changes[i-1].id.Topic {
			resp.Topics = append(resp.Topics, kmsg.LeaderAndISRResponseTopic{TopicID: c.topicID})
		}
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, result)
	}
	return resp
}

func roleChangesOf(req *kmsg.LeaderAndISRRequest) []*roleChange {
	var changes []*roleChange
	add := func(topic string, id metadata.TopicID, s kmsg.LeaderAndISRRequestTopicPartition) {
		changes = append(changes, &roleChange{
			Assignment: isr.AssignmentOf(s),
			id:         common.TopicPartition{Topic: topic, Partition: s.Partition},
			topicID:    id, adding: len(s.AddingReplicas), isNew: s.IsNew,
		})
	}
	for _, s := range req.PartitionStates {
		add(s.Topic, metadata.TopicID{}, s)
	}
	for _, t := range req.TopicStates {
		for _, s := range t.PartitionStates {
			add(t.Topic, t.TopicID, s)
		}
	}
	return changes
}

// apply changes the roles of open partitions first, so that no failover waits for new directories.
// A change that would have to wait for a disk is deferred, and counts as accepted.
func (m *Manager) apply(changes []*roleChange, deadline time.Time) {
	var fresh, old, outdated []*roleChange
	for _, c := range changes {
		c.deadline = deadline
		if later := m.deferred[c.id]; later != nil && later.topicID == c.topicID && later.LeaderEpoch > c.LeaderEpoch {
			c.err = kerr.StaleControllerEpoch
			continue
		}
		delete(m.deferred, c.id)
		p := m.lookup(c.id)
		_, undeleted := m.undeleted[c.id]
		switch {
		case !slices.Contains(c.Replicas, m.id):
			c.err = kerr.UnknownTopicOrPartition
		case undeleted && m.store.AnyStalled():
			c.err = logstore.ErrStalled
		case undeleted:
			c.err = logstore.ErrBusy
		case p != nil && (c.topicID.IsZero() || c.topicID == p.TopicID()):
			c.err = p.changeRole(c)
		case p == nil && m.isOutdatedStray(c):
			outdated = append(outdated, c)
		case p == nil && c.isNew:
			fresh = append(fresh, c)
		default:
			old = append(old, c)
		}
	}
	m.open(old, false)
	m.open(append(fresh, m.deleteStrays(outdated)...), true)
	for _, c := range changes {
		if errors.Is(c.err, logstore.ErrBusy) {
			m.deferred[c.id], c.err = new(*c), nil
			m.anyDeferred.Raise()
		}
	}
}

// isOutdatedStray reports whether a compacted partition is being given back to a broker that still has
// its old log, because a Kafka controller never had that deleted. The others may have dropped
// tombstones since, so the old log would bring deleted keys back.
func (m *Manager) isOutdatedStray(c *roleChange) bool {
	l := m.store.Log(c.id.Topic, c.id.Partition)
	return l != nil && m.orphans != nil && m.orphans.Unassigned(l) && m.config.Topic(c.id.Topic).Compact &&
		l.TopicID() == c.topicID.String() && c.Leader >= 0 && !slices.Contains(c.ISR, m.id) && l.LatestEpoch() < c.LeaderEpoch
}

// deleteStrays deletes the changes' logs, and returns the changes for which that worked.
func (m *Manager) deleteStrays(changes []*roleChange) (done []*roleChange) {
	ids := make([]common.TopicPartition, len(changes))
	for i, c := range changes {
		ids[i] = c.id
	}
	for i, err := range m.deleteLogs(ids) {
		changes[i].err = err
		if err == nil {
			done = append(done, changes[i])
		}
	}
	return done
}

// applyDeferred tries the deferred deletions and changes of role again until none is left. The
// controller has had its answer, so it is made to ask again when a deletion ends or a change fails.
func (m *Manager) applyDeferred(ctx context.Context) {
	for m.anyDeferred.Wait(ctx) && wait.Sleep(ctx, writeWait) == nil {
		m.control.Lock()
		deleted := slices.Contains(m.deleteLogs(slices.Collect(maps.Keys(m.undeleted))), nil)
		changes := slices.Collect(maps.Values(m.deferred))
		m.apply(changes, time.Now().Add(writeWait/10))
		m.unlockControl()
		if deleted || slices.ContainsFunc(changes, func(c *roleChange) bool { return c.err != nil }) {
			m.onStorageChange()
		}
	}
}

// open finds or creates the changes' logs, with one sync for each directory, and carries the changes out.
func (m *Manager) open(changes []*roleChange, isNew bool) {
	if len(changes) == 0 {
		return
	}
	specs := make([]logstore.Spec, len(changes))
	for i, c := range changes {
		specs[i] = logstore.Spec{TopicPartition: c.id, TopicID: c.topicID.String()}
	}
	logs, errs := m.store.Create(specs, isNew)
	for i, c := range changes {
		if c.err = errs[i]; c.err != nil {
			m.reportUnopened(c)
			continue
		}
		p := m.lookup(c.id)
		if p == nil {
			p = newPartition(m, logs[i], c)
			m.partitions.Store(c.id, p)
		}
		c.err = p.changeRole(c)
	}
}

func (m *Manager) reportUnopened(c *roleChange) {
	if errors.Is(c.err, logstore.ErrBusy) || errors.Is(c.err, logstore.ErrStalled) {
		return
	}
	log := m.log.WithField("topic", c.id.Topic).WithField("partition", c.id.Partition).WithError(c.err)
	if stray := m.store.Log(c.id.Topic, c.id.Partition); stray != nil && errors.Is(c.err, kerr.InconsistentTopicID) {
		log.WithField("dir", stray.Dir()).Error("The partition's directory belongs to an earlier topic of that name. " +
			"It is left as it is: stop the broker, move it out of the log directory, and start again.")
		return
	}
	log.Error("The partition's log cannot be opened, so this replica is offline.")
}

// ApplyStopReplica stops the named partitions from following, and deletes those that it says to.
// That includes logs which were on the disk but never given a role.
func (m *Manager) ApplyStopReplica(ctx context.Context, req *kmsg.StopReplicaRequest) *kmsg.StopReplicaResponse {
	resp := req.ResponseKind().(*kmsg.StopReplicaResponse)
	err := m.lockControl(ctx, req.ControllerEpoch, req.BrokerEpoch)
	if err == nil {
		defer m.unlockControl()
	}
	resp.ErrorCode = wire.Code(err)

	var toDelete []common.TopicPartition
	var answers []int
	for _, topic := range req.Topics {
		for _, s := range stopsOf(req, topic) {
			id := common.TopicPartition{Topic: topic.Topic, Partition: s.Partition}
			// The request has no topic id, but it cannot mean a topic that ZooKeeper does not know.
			if l := m.store.Log(id.Topic, id.Partition); l != nil && m.orphans != nil && m.orphans.Unknown(l) {
				s.Delete = false
			}
			refusal := err
			if refusal == nil {
				refusal = m.stopReplica(id, s)
			}
			if refusal == nil && s.Delete {
				toDelete, answers = append(toDelete, id), append(answers, len(resp.Partitions))
			}
			resp.Partitions = append(resp.Partitions, kmsg.StopReplicaResponsePartition{Topic: id.Topic, Partition: id.Partition, ErrorCode: wire.Code(refusal)})
		}
	}
	for i, err := range m.deleteLogs(toDelete) {
		resp.Partitions[answers[i]].ErrorCode = wire.Code(err)
	}
	return resp
}

// deleteLogs returns each deletion's error. One that waits for a disk is tried again later.
func (m *Manager) deleteLogs(ids []common.TopicPartition) []error {
	errs := m.store.Delete(ids)
	for i, err := range errs {
		if errors.Is(err, logstore.ErrBusy) || errors.Is(err, logstore.ErrStalled) {
			m.undeleted[ids[i]] = struct{}{}
			m.anyDeferred.Raise()
		} else {
			delete(m.undeleted, ids[i])
		}
	}
	return errs
}

// stopsOf gives one topic's partitions in the form of v3, whatever the request's version.
func stopsOf(req *kmsg.StopReplicaRequest, topic kmsg.StopReplicaRequestTopic) []kmsg.StopReplicaRequestTopicPartitionState {
	stops := topic.PartitionStates
	if req.Version == 0 {
		topic.Partitions = []int32{topic.Partition}
	}
	for _, partition := range topic.Partitions {
		stops = append(stops, kmsg.StopReplicaRequestTopicPartitionState{Partition: partition, LeaderEpoch: -1, Delete: req.DeletePartitions})
	}
	return stops
}

func (m *Manager) stopReplica(id common.TopicPartition, s kmsg.StopReplicaRequestTopicPartitionState) error {
	if c := m.deferred[id]; c != nil && s.LeaderEpoch >= 0 && s.LeaderEpoch < c.LeaderEpoch {
		return kerr.FencedLeaderEpoch
	}
	delete(m.deferred, id)
	p := m.lookup(id)
	if p == nil {
		// A log with a later epoch has been a replica again since it was taken away.
		if l := m.store.Log(id.Topic, id.Partition); l != nil && s.LeaderEpoch >= 0 && s.LeaderEpoch < l.LatestEpoch() {
			return kerr.FencedLeaderEpoch
		}
		return nil
	}
	p.mu.Lock()
	failed, epoch := p.health.failed, p.assigned.LeaderEpoch
	p.mu.Unlock()
	switch {
	case failed:
		return kerr.KafkaStorageError
	case s.LeaderEpoch >= 0 && s.LeaderEpoch < epoch:
		return kerr.FencedLeaderEpoch
	case s.Delete:
		m.partitions.Delete(id)
		m.topics.Release(p.traffic)
		p.mu.Lock()
		p.health.deleted = true
		p.mu.Unlock()
		p.stop()
	default:
		p.stopFollowing()
	}
	return nil
}
