package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// store carries out a machine's operations on ZooKeeper, one at a time but for
// RemoveTopics. It sets each watch before the read that it covers, but see watchLate.
type store struct {
	session *zkmeta.Session
	term    zkmeta.Term
	log     *logrus.Entry
	watcher *zkclient.Watcher
	lists   *zkmeta.EligibleLists // nil if a newer Zurau keeps them
	brokers set[int32]            // whose registrations are watched

	// ownsOffsets says that a topic's offset znodes go with it. Kafka leaves them to whoever wrote them.
	ownsOffsets bool

	straysRead  bool
	producerIDs zkmeta.ProducerIDAllocator

	loadSettings func(context.Context, []string) error
	notify       func(Event)
	background   func(func() error) // runs work whose error ends the term
}

// openStore begins a term's work in ZooKeeper. notify gets the events of the watches.
func openStore(ctx context.Context, session *zkmeta.Session, term zkmeta.Term, log *logrus.Entry,
	loadSettings func(context.Context, []string) error, notify func(Event), background func(func() error),
) (*store, error) {
	s := &store{session: session, term: term, log: log, loadSettings: loadSettings, notify: notify, background: background}
	s.watcher = session.Watch(ctx, func(c zkclient.Change) { notify(eventFor(c.Path)) })
	err := s.watcher.Children(ctx, zkmeta.BrokersPath, zkmeta.TopicsPath, zkmeta.DeleteTopicsPath, zkmeta.LogDirEventsPath, zkmeta.ISRChangesPath)
	if err != nil {
		return nil, err
	}
	if err := s.watcher.Data(ctx, zkmeta.ReassignmentPath, zkmeta.PreferredElectionPath); err != nil {
		return nil, err
	}
	s.lists, err = session.Eligible.Keep(ctx, term)
	if errors.Is(err, zkmeta.ErrNewerFormat) {
		log.WithError(err).Warn("Eligible replicas are kept in memory only")
		return s, nil
	}
	return s, err
}

func eventFor(path string) Event {
	if name, ok := strings.CutPrefix(path, zkmeta.TopicsPath+"/"); ok {
		return TopicChanged{Topic: name}
	}
	switch {
	case path == zkmeta.TopicsPath:
		return TopicsChanged{}
	case strings.HasPrefix(path, zkmeta.BrokersPath):
		return BrokersChanged{}
	}
	return AdminChanged{}
}

// do returns the event that answers op. An error ends the term.
func (s *store) do(ctx context.Context, op Effect) (Event, error) {
	switch op := op.(type) {
	case ReadBrokers:
		return s.readBrokers(ctx)
	case ListTopics:
		return s.listTopics(ctx)
	case ReadTopics:
		return s.readTopics(ctx, op.Topics)
	case WriteTopics:
		return s.writeTopics(ctx, op.Topics, op.Strays)
	case RemoveTopics:
		if err := s.removeTopics(ctx, op.Topics); endsTerm(err) {
			return nil, err
		} else if err != nil {
			s.log.WithError(err).Error("Cannot remove the nodes of a deleted topic")
			return TopicsRemoved{}, nil
		}
		return TopicsRemoved(op), nil
	case ReadStates:
		return s.readStates(ctx, op.Partitions)
	case WriteStates:
		return s.writeStates(ctx, op.Writes)
	case ReadAdmin:
		admin, err := s.readAdmin(ctx)
		return AdminRead{Admin: admin}, err
	case WritePlan:
		err := s.session.Admin.ShrinkReassignment(ctx, s.term, op.Plan.Moves, op.Plan.Version)
		if endsTerm(err) {
			return nil, err
		}
		return PlanWritten{Plan: op.Plan, Outcome: s.outcome(err)}, nil
	case DeleteAdminNodes:
		return AdminNodesDeleted{}, s.deleteAdminNodes(ctx, op)
	case AllocateBlock:
		first, err := s.producerIDs.Allocate(ctx, s.session, s.term, op.Broker)
		if endsTerm(err) {
			return nil, err
		} else if err != nil {
			s.log.WithError(err).Error("Cannot allocate producer ids")
			return BlockAllocated{Call: op.Call, Err: err}, nil
		}
		return BlockAllocated{Call: op.Call, First: first, Count: zkmeta.ProducerIDBlockSize}, nil
	}
	panic(fmt.Sprintf("controller: %T is no operation on ZooKeeper", op))
}

// endsTerm reports whether err concerns more than one znode.
func endsTerm(err error) bool {
	_, local := errors.AsType[*zkclient.NodeError](err)
	return err != nil && (!local || errors.Is(err, zkclient.ErrFenced))
}

func (s *store) outcome(err error) Outcome {
	switch {
	case err == nil:
		return Written
	case errors.Is(err, zkclient.ErrBadVersion), errors.Is(err, zkclient.ErrNodeExists), errors.Is(err, zkclient.ErrNoNode):
		return Conflict
	}
	s.log.WithError(err).Error("ZooKeeper refuses a write of the controller's")
	return Refused
}

func (s *store) outcomes(errs []error) []Outcome {
	outcomes := make([]Outcome, len(errs))
	for i, err := range errs {
		outcomes[i] = s.outcome(err)
	}
	return outcomes
}

func presence(err error) Presence {
	switch {
	case err == nil:
		return Present
	case errors.Is(err, zkclient.ErrNoNode):
		return Absent
	}
	return Unreadable
}

// readBrokers also watches each registration, which Java rewrites when its listeners change.
func (s *store) readBrokers(ctx context.Context) (Event, error) {
	for {
		members, err := s.session.Brokers.Members(ctx)
		if err != nil {
			return nil, err
		}
		var paths []string
		for _, b := range members {
			if !s.brokers.has(b.ID) {
				s.brokers.add(b.ID)
				paths = append(paths, zkmeta.BrokerPath(b.ID))
			}
		}
		if len(paths) == 0 {
			return BrokersRead{Brokers: members}, nil
		}
		if err := s.watcher.Data(ctx, paths...); err != nil {
			return nil, err
		}
	}
}

func (s *store) listTopics(ctx context.Context) (ev TopicsListed, err error) {
	if !s.straysRead {
		s.straysRead = true
		if ev.Strays, err = s.session.Topics.Strays(ctx); err != nil {
			return ev, err
		}
	}
	ev.Topics, err = s.session.Topics.Names(ctx)
	return ev, err
}

func (s *store) readTopics(ctx context.Context, names []string) (Event, error) {
	late := len(names) > maxBatch
	if !late {
		if err := s.watchTopics(ctx, names); err != nil {
			return nil, err
		}
	}
	found, err := s.session.Topics.GetAll(ctx, names)
	if err != nil {
		return nil, err
	}
	// This broker may hold none of a topic's replicas, and so have no other reason to read its settings.
	if err := s.loadSettings(ctx, names); endsTerm(err) {
		return nil, err
	} else if err != nil {
		s.log.WithError(err).Error("Cannot read a topic's settings; its elections go by the last known ones")
	}
	topics := make([]Topic, len(names))
	for i, f := range found {
		t := Topic{Name: names[i], Presence: presence(f.Err), Version: f.Value.Version}
		if t.Presence == Present && f.Value.ID != "" {
			if t.ID, err = metadata.ParseTopicID(f.Value.ID); err != nil {
				t.Presence = Unreadable
			}
		}
		switch t.Presence {
		case Absent:
			s.watcher.Forget(zkmeta.TopicPath(t.Name))
		case Present:
			t.Partitions = make(map[int32]Assignment, len(f.Value.Partitions))
			for index, replicas := range f.Value.Partitions {
				t.Partitions[index] = Assignment{Replicas: replicas, Adding: f.Value.Adding[index], Removing: f.Value.Removing[index]}
			}
		case Unreadable:
		}
		topics[i] = t
	}
	if late {
		read := slices.Clone(topics)
		s.background(func() error { return s.watchLate(ctx, read) })
	}
	return TopicsRead{Topics: topics}, nil
}

func (s *store) writeTopics(ctx context.Context, topics []Topic, strays []zkmeta.StrayReplicas) (Event, error) {
	if err := s.session.Topics.SetStrays(ctx, s.term, strays); endsTerm(err) {
		return nil, err
	} else if err != nil {
		s.log.WithError(err).Warn("Cannot store the list of reassigned replicas that brokers have yet to delete")
	}
	nodes := make([]zkmeta.Topic, len(topics))
	for i, t := range topics {
		node := zkmeta.Topic{
			Name: t.Name, ID: t.ID.String(), Version: t.Version,
			Partitions: zkmeta.Assignment{}, Adding: zkmeta.Assignment{}, Removing: zkmeta.Assignment{},
		}
		for index, a := range t.Partitions {
			node.Partitions[index] = a.Replicas
			if len(a.Adding) > 0 {
				node.Adding[index] = a.Adding
			}
			if len(a.Removing) > 0 {
				node.Removing[index] = a.Removing
			}
		}
		nodes[i] = node
	}
	errs, err := s.session.Topics.Update(ctx, s.term, nodes)
	return TopicsWritten{Topics: topics, Outcomes: s.outcomes(errs)}, err
}

func (s *store) removeTopics(ctx context.Context, topics []Topic) error {
	var names, ids []string
	for _, t := range topics {
		names, ids = append(names, t.Name), append(ids, t.ID.String())
	}
	if s.lists != nil {
		if err := s.lists.Remove(ctx, ids); err != nil {
			return err
		}
	}
	if s.ownsOffsets {
		if err := s.session.Offsets.RemoveTopics(ctx, s.term, names); err != nil {
			return err
		}
	}
	return s.session.Topics.Remove(ctx, s.term, names)
}

func (s *store) readStates(ctx context.Context, partitions []PartitionID) (Event, error) {
	names := make([]common.TopicPartition, len(partitions))
	for i, p := range partitions {
		names[i] = p.TopicPartition
	}
	states, err := s.session.Partitions.States(ctx, names)
	if err != nil {
		return nil, err
	}
	records := make([]Record, len(partitions))
	for i, f := range states {
		records[i] = Record{PartitionID: partitions[i], Presence: presence(f.Err), State: f.Value}
	}
	if s.lists == nil {
		return StatesRead{Records: records}, nil
	}
	lists, err := zkclient.ReadEach(ctx, partitions, func(ctx context.Context, p PartitionID) (zkmeta.Eligible, error) {
		return s.lists.Read(ctx, p.TopicID.String(), p.Partition)
	})
	for i, f := range lists {
		records[i].Eligible = f.Value
		if f.Err != nil {
			records[i].Presence = Unreadable
		}
	}
	return StatesRead{Records: records}, err
}

func (s *store) writeStates(ctx context.Context, writes []StateWrite) (Event, error) {
	nodes := make([]zkmeta.StateWrite, len(writes))
	var topicIDs []string
	for i, w := range writes {
		nodes[i] = zkmeta.StateWrite{TopicPartition: w.TopicPartition, State: w.State, Create: w.Create}
		if s.lists != nil && (w.HadEligible || hasEligible(w.Eligible)) {
			id := w.TopicID.String()
			nodes[i].Also, topicIDs = s.lists.Ops(id, w.Partition, w.Eligible, w.HadEligible), append(topicIDs, id)
		}
	}
	if len(topicIDs) > 0 {
		if err := s.lists.Prepare(ctx, topicIDs); err != nil {
			return nil, err
		}
	}
	errs, err := s.session.Partitions.WriteStates(ctx, s.term, nodes)
	// Trying again would fail for ever. The next term makes the lists anew.
	if i := slices.IndexFunc(errs, zkmeta.ListsGone); i >= 0 {
		return nil, fmt.Errorf("the lists of eligible replicas were deleted: %w", errs[i])
	}
	return StatesWritten{Writes: writes, Outcomes: s.outcomes(errs)}, err
}

func (s *store) readAdmin(ctx context.Context) (a Admin, err error) {
	if a.Deletions, err = s.session.Topics.MarkedForDeletion(ctx); err != nil {
		return a, err
	}
	if a.Plan.Moves, a.Plan.Version, err = s.session.Admin.Reassignment(ctx); endsTerm(err) {
		return a, err
	}
	a.Plan.Presence = presence(err)
	if err != nil {
		a.Plan.Moves = nil
	}
	if a.Preferred, err = s.session.Admin.PreferredElection(ctx); endsTerm(err) {
		return a, err
	}
	a.PreferredNode = presence(err) != Absent
	if presence(err) == Unreadable {
		s.log.WithError(err).Warn("A request for a preferred election is dropped")
	}
	if a.DirBrokers, a.LastDirEvent, err = s.session.Notifications.LogDirFailures(ctx); err != nil {
		return a, err
	}
	a.Rewritten, a.LastStateEvent, err = s.session.Notifications.ISRChanges(ctx)
	return a, err
}

func (s *store) deleteAdminNodes(ctx context.Context, op DeleteAdminNodes) error {
	errs := []error{s.session.Topics.UnmarkForDeletion(ctx, s.term, op.Deletions)}
	if op.Preferred {
		errs = append(errs, s.session.Admin.FinishPreferredElection(ctx, s.term))
	}
	if op.LastDirEvent != zkmeta.NoNotification {
		errs = append(errs, s.session.Notifications.Delete(ctx, s.term, zkmeta.LogDirEventsPath, op.LastDirEvent))
	}
	if op.LastStateEvent != zkmeta.NoNotification {
		errs = append(errs, s.session.Notifications.Delete(ctx, s.term, zkmeta.ISRChangesPath, op.LastStateEvent))
	}
	for _, err := range errs {
		if endsTerm(err) {
			return err
		} else if err != nil {
			s.log.WithError(err).Warn("Cannot delete a request that has been dealt with")
		}
	}
	return nil
}
