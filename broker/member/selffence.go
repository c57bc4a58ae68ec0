package member

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/zkmeta"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// selfFencing is one attempt to bring the partitions' states in line with what a starting broker
// has found on its disks.
type selfFencing struct {
	id      int32
	session *zkmeta.Session
	store   *logstore.Store
	fs      disk.FS
	config  *config.Live
	log     *logrus.Entry

	dirs     dirFindings
	assigned map[common.TopicPartition]assignment
	// withdrawn are the partitions whose ISR this attempt has left, or tried to, over a torn log.
	withdrawn map[common.TopicPartition]zkmeta.Withdrawal
}

// assignment is what a topic's znode says of one partition.
type assignment struct {
	topicID  string
	replicas []int32
	minISR   int
}

// selfFence applies Fence to each partition that needs it. The directories get their new generation
// only afterwards, so a start that is interrupted leaves the same findings to the next.
func (m *Member) selfFence(ctx context.Context) error {
	f := selfFencing{
		id: m.id, session: m.session, store: m.opts.Store, fs: m.opts.FS, config: m.opts.Config, log: m.opts.Log,
		withdrawn: map[common.TopicPartition]zkmeta.Withdrawal{},
	}
	var err error
	if f.dirs, err = m.dirs.compare(ctx, m.session); err != nil {
		return err
	}
	if err := f.run(ctx); err != nil {
		return fmt.Errorf("self-fencing: %w", err)
	}
	stale := slices.DeleteFunc(f.store.Logs(), func(l *logstore.Log) bool { return !f.dirs.stale[l.DirID()] })
	if len(stale) > 0 {
		m.opts.OnStale(stale)
	}
	if err := m.dirs.advance(ctx, m.session); err != nil {
		return err
	}
	return m.opts.Store.Fenced()
}

func (f *selfFencing) run(ctx context.Context) error {
	unsound := func(l *logstore.Log) bool { return f.conditionOf(l.ID()) != Sound }
	if f.store.CleanStart() && !f.dirs.lacksLogs() && !slices.ContainsFunc(f.store.Logs(), unsound) {
		return nil
	}
	if err := f.readAssignments(ctx); err != nil {
		return err
	}
	if f.dirs.replaced && !f.dirs.offline {
		if err := f.markLost(ctx); err != nil {
			return err
		}
	}
	pending := slices.DeleteFunc(slices.Collect(maps.Keys(f.assigned)), func(id common.TopicPartition) bool {
		return f.store.CleanStart() && f.conditionOf(id) == Sound
	})
	for len(pending) > 0 {
		var err error
		if pending, err = f.fence(ctx, pending); err != nil {
			return err
		}
	}
	return nil
}

// readAssignments finds the broker's partitions. Its logs would not do: an older copy of a disk
// lacks those of newer topics.
func (f *selfFencing) readAssignments(ctx context.Context) error {
	f.assigned = map[common.TopicPartition]assignment{}
	for _, l := range f.store.Logs() {
		f.assigned[l.ID()] = assignment{} // in case its topic's znode is unreadable
	}
	names, err := f.session.Topics.Names(ctx)
	if err != nil {
		return err
	}
	topics, err := f.session.Topics.GetAll(ctx, names)
	for _, found := range topics {
		t := found.Value
		for index, replicas := range t.Partitions {
			if slices.Contains(replicas, f.id) {
				n := len(replicas) - len(t.Adding[index])
				f.assigned[common.TopicPartition{Topic: t.Name, Partition: index}] = assignment{t.ID, replicas, min(f.config.Topic(t.Name).MinISR(n), n)}
			}
		}
	}
	return err
}

func (f *selfFencing) conditionOf(id common.TopicPartition) Condition {
	switch l := f.store.Log(id.Topic, id.Partition); {
	case l == nil && !f.dirs.lacksLogs():
		return Sound // the broker has not yet been told to create it
	case l == nil || l.Damaged():
		return Damaged
	case f.dirs.stale[l.DirID()]:
		return Stale
	case l.Torn():
		return Torn
	}
	return Sound
}

// markLost creates the logs that went with a directory, marked as damaged: empty, they would pass
// for full copies.
func (f *selfFencing) markLost(ctx context.Context) error {
	missing := slices.DeleteFunc(common.SortedPartitions(f.assigned), func(id common.TopicPartition) bool {
		// A log that the store could not read is offline, but not lost.
		return f.store.Log(id.Topic, id.Partition) != nil || slices.ContainsFunc(f.config.Broker().LogDirs, func(dir string) bool {
			_, err := f.fs.Stat(filepath.Join(dir, id.String()))
			return err == nil
		})
	})
	states, err := f.session.Partitions.States(ctx, missing)
	var lost []logstore.Spec
	for i, found := range states {
		// A partition that never had a leader has no records to lose, and no leader to heal from.
		if !errors.Is(found.Err, zkclient.ErrNoNode) {
			lost = append(lost, logstore.Spec{TopicPartition: missing[i], TopicID: f.assigned[missing[i]].topicID})
		}
	}
	if err != nil || len(lost) == 0 {
		return err
	}
	f.log.Warnf("A log directory was wiped or replaced; %d replicas count as damaged until they are copied again", len(lost))
	if paths := f.dirs.newPaths; len(paths) > 0 {
		// If the old volume returns in place of a new one, no partition may be in two directories.
		for i, spec := range lost {
			_ = f.store.Move(spec.TopicPartition, paths[i%len(paths)]) // without a log, it only notes the place
		}
	}
	return f.store.CreateDamaged(lost, "its log directory was wiped or replaced")
}

// fence returns the partitions whose state another wrote meanwhile.
func (f *selfFencing) fence(ctx context.Context, partitions []common.TopicPartition) ([]common.TopicPartition, error) {
	states, err := f.session.Partitions.States(ctx, partitions)
	if err != nil {
		return nil, err
	}
	// These are read after the states, as each broker writes them before its states.
	withdrawals, err := f.readWithdrawals(ctx, partitions)
	if err != nil {
		return nil, err
	}
	var writes []zkmeta.StateWrite
	for i, found := range states {
		// No controller can hand out the lead of a state that is missing or malformed.
		if errors.Is(found.Err, zkclient.ErrNoNode) || errors.Is(found.Err, zkmeta.ErrMalformed) {
			continue
		} else if found.Err != nil {
			return nil, found.Err
		}
		id := partitions[i]
		r, err := f.describe(ctx, id, found.Value)
		if err != nil {
			return nil, err
		}
		r.Withdrawals = withdrawals[id]
		delete(f.withdrawn, id)
		next, changed := Fence(found.Value, r)
		if !changed {
			continue
		}
		write := zkmeta.StateWrite{TopicPartition: id, State: next}
		if list, shortened := r.ShortenedEligible(); shortened {
			write.Also = []zkclient.Op{zkmeta.ReplaceEligibleOp(f.assigned[id].topicID, id.Partition, list)}
		}
		writes = append(writes, write)
		if r.Condition == Torn && !slices.Contains(next.ISR, f.id) {
			f.withdrawn[id] = zkmeta.Withdrawal{
				TopicPartition: id, TopicID: f.assigned[id].topicID, LeaderEpoch: next.LeaderEpoch, PartitionEpoch: next.Version + 1, ISR: next.ISR,
			}
		}
	}
	if err := f.writeWithdrawals(ctx); err != nil {
		return nil, err
	}
	errs, err := f.session.Partitions.WriteStates(ctx, zkmeta.Term{}, writes)
	if err != nil {
		return nil, err
	}
	var again []common.TopicPartition
	for i, err := range errs {
		if errors.Is(err, zkclient.ErrBadVersion) || errors.Is(err, zkclient.ErrNoNode) {
			again = append(again, writes[i].TopicPartition)
		} else if err != nil {
			return nil, err
		}
	}
	return again, nil
}

func (f *selfFencing) describe(ctx context.Context, id common.TopicPartition, s zkmeta.PartitionState) (r Replica, err error) {
	r = Replica{Broker: f.id, Condition: f.conditionOf(id), LastEpoch: -1, MinISR: f.assigned[id].minISR}
	if l := f.store.Log(id.Topic, id.Partition); l != nil {
		r.LastEpoch = l.LatestEpoch()
	}
	alone := slices.Equal(s.ISR, []int32{f.id}) && len(f.assigned[id].replicas) > 1
	mayBeListed := len(s.ISR) < r.MinISR && !slices.Contains(s.ISR, f.id)
	if r.Condition >= Stale && alone || r.Condition == Stale && mayBeListed {
		r.Eligible, err = f.session.History.Eligible(ctx, f.assigned[id].topicID, id.Partition)
	}
	return r, err
}

// readWithdrawals returns those of the other replicas of the partitions whose logs are not sound.
func (f *selfFencing) readWithdrawals(ctx context.Context, partitions []common.TopicPartition) (map[common.TopicPartition][]zkmeta.Withdrawal, error) {
	read := map[int32]bool{f.id: true}
	found := map[common.TopicPartition][]zkmeta.Withdrawal{}
	for _, id := range partitions {
		if f.conditionOf(id) == Sound {
			continue
		}
		for _, broker := range f.assigned[id].replicas {
			if read[broker] {
				continue
			}
			read[broker] = true
			list, err := f.session.History.Withdrawals(ctx, broker)
			if err != nil && !errors.Is(err, zkmeta.ErrMalformed) && !errors.Is(err, zkmeta.ErrNewerFormat) {
				return nil, err
			}
			for _, w := range list {
				if a := f.assigned[w.TopicPartition]; a.topicID == w.TopicID && slices.Contains(a.replicas, broker) {
					found[w.TopicPartition] = append(found[w.TopicPartition], w)
				}
			}
		}
	}
	return found, nil
}

// writeWithdrawals records the new withdrawals. Those of an earlier start stay while their logs have
// been written in no later epoch, and go once the logs are no longer fit to lead.
func (f *selfFencing) writeWithdrawals(ctx context.Context) error {
	earlier, err := f.session.History.Withdrawals(ctx, f.id)
	if errors.Is(err, zkmeta.ErrNewerFormat) {
		return nil
	} else if err != nil && !errors.Is(err, zkmeta.ErrMalformed) {
		return err
	}
	list := slices.Collect(maps.Values(f.withdrawn))
	for _, w := range earlier {
		_, renewed := f.withdrawn[w.TopicPartition]
		l := f.store.Log(w.Topic, w.Partition)
		if !renewed && l != nil && f.conditionOf(w.TopicPartition) <= Torn && l.LatestEpoch() < w.LeaderEpoch {
			list = append(list, w)
		}
	}
	if len(f.withdrawn) == 0 && len(list) == len(earlier) {
		return nil
	}
	return f.session.History.SetWithdrawals(ctx, f.id, list)
}
