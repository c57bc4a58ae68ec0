package reassign

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/tools/cli/reassign/planner"
)

const (
	// metadataDelay is how long the end of a move may take to show in every broker's metadata.
	metadataDelay = 15 * time.Second
	// deletionDelay is how long to wait for space. Brokers delete a replica that has left after file.delete.delay.ms, usually a minute.
	deletionDelay = 3 * time.Minute
)

// execute starts each move once the disks, as they are by then, have room for it.
func (r rebalance) execute(s survey, plan planner.Plan) error {
	waiting := slices.Concat(plan.Steps...)
	for lastStep := time.Now(); ; {
		var step []planner.Move
		step, waiting = planner.Admit(waiting, s.brokers(r.drain), r.rate)
		var err error
		switch {
		case len(step) > 0 || len(waiting) == 0 || len(s.moving)+len(s.dirMoves()) > 0:
			s, err = r.carryOut(s, step)
			lastStep = time.Now()
		case time.Since(lastStep) > deletionDelay:
			err = fmt.Errorf("The disks no longer have room for the move of %s.", command.PartitionName(waiting[0].TopicPartition))
		default:
			if err = wait.Sleep(r.Ctx, time.Second); err == nil {
				s, err = r.survey()
			}
		}
		if err != nil {
			return err
		}
		if len(waiting) == 0 {
			break
		}
	}
	if err := errors.Join(r.clearThrottles(s.placement), r.electPreferred(s.placement)); err != nil {
		return err
	}
	r.Printf("Done.\n")
	return nil
}

// carryOut starts moves, follows them and those under way to their end, and returns the cluster as it then is.
func (r rebalance) carryOut(start survey, step []planner.Move) (survey, error) {
	replicas, dirs := start.requests(step)
	allDirs := slices.Concat(start.dirMoves(), dirs)
	if err := r.setThrottles(start, replicas, len(allDirs) > 0); err != nil {
		return start, err
	}
	// A broker remembers the directory for a replica that it has yet to get, and so copies it only once.
	if err := r.requestDirs(dirs); err != nil {
		return start, err
	}
	if len(replicas) > 0 {
		if err := r.move(replicas); err != nil {
			return start, err
		}
	}
	return r.follow(start, start.targetsWith(replicas), allDirs)
}

// requests splits moves into what the controller is asked for, and what brokers with several directories are.
func (s survey) requests(moves []planner.Move) (replicas replicaMap, dirs []dirMove) {
	replicas = replicaMap{}
	for _, m := range moves {
		if ids := planner.IDs(m.To); !slices.Equal(ids, planner.IDs(m.Replicas)) {
			replicas[m.TopicPartition] = ids
		}
		for _, to := range m.Copies() {
			if to.Dir != "" && len(s.dirs[to.Broker]) > 1 {
				dirs = append(dirs, dirMove{m.TopicPartition, to.Broker, to.Dir})
			}
		}
	}
	return replicas, dirs
}

func (r rebalance) setThrottles(s survey, replicas replicaMap, betweenDirs bool) error {
	if r.rate < 0 {
		return r.clearThrottles(s.placement)
	}
	err := throttle(r, s.placement, replicas, r.rate)
	if err == nil && betweenDirs {
		err = configureBrokers(r, s.liveIDs(), config.Edit{Key: logDirThrottledRate, Value: strconv.FormatInt(r.rate, 10)})
	}
	return err
}

func (r rebalance) requestDirs(moves []dirMove) error {
	requests := map[int32]kadm.AlterReplicaLogDirsReq{}
	for _, m := range moves {
		request := requests[m.broker]
		request.Add(m.dir, connect.PartitionSet(m.TopicPartition))
		requests[m.broker] = request
	}
	for id, request := range requests {
		results, err := r.client.AlterBrokerReplicaLogDirs(r.Ctx, id, request)
		for _, result := range results.Sorted() {
			if err == nil && !errors.Is(result.Err, kerr.ReplicaNotAvailable) {
				err = result.Err
			}
		}
		if err != nil {
			return fmt.Errorf("Broker %d cannot move replicas to their directories: %w", id, err)
		}
	}
	return nil
}

// follow shows progress until each partition is at its target. It outlasts the loss of a controller.
func (r rebalance) follow(start survey, targets replicaMap, dirs []dirMove) (survey, error) {
	bar := newProgressBar(r.Call)
	defer bar.end()
	copies := start.copiesFor(targets, dirs)
	all := maps.Clone(targets)
	for _, m := range dirs {
		if all[m.TopicPartition] == nil {
			all[m.TopicPartition] = start.target(m.TopicPartition)
		}
	}
	var fullDisk error // It is reported at the end, since the other copies still need guarding.
	for lastMoving := time.Now(); ; {
		asked := time.Now()
		now, err := r.survey()
		var left []common.TopicPartition
		if err == nil {
			var moving bool
			if left, moving = now.unfinished(all, dirs); moving {
				lastMoving = time.Now()
			}
			if len(all) > 0 {
				copied, total := now.copied(copies, left)
				bar.show(copied, total, len(all)-len(left), len(all))
			}
			cancelled, cause := r.guardDisks(now, copies)
			copies = slices.DeleteFunc(copies, func(c replicaID) bool { return slices.Contains(cancelled, c) })
			for _, c := range cancelled {
				delete(all, c.TopicPartition)
			}
			if cause != nil {
				r.Warnf("%v", cause)
				fullDisk = errors.New("Some moves were given up, since a disk is nearly full.")
			}
		}
		switch {
		case err == nil && len(left) == 0:
			return now, fullDisk
		case time.Since(lastMoving) < metadataDelay:
		case err == nil:
			return now, fmt.Errorf("The moves of %s were cancelled or replaced.", command.PartitionNames(left, ","))
		case time.Since(lastMoving) > 4*metadataDelay:
			return now, err
		}
		// A large cluster takes longer to describe, and is asked less often.
		if err := wait.Sleep(r.Ctx, max(250*time.Millisecond, min(time.Since(asked), metadataDelay/3))); err != nil {
			return now, err
		}
	}
}

// unfinished returns the partitions that are not at their targets, sorted, and whether any is still on its way.
func (s survey) unfinished(targets replicaMap, dirs []dirMove) (left []common.TopicPartition, moving bool) {
	misplaced := map[common.TopicPartition]bool{}
	for _, m := range dirs {
		if at := s.logs[replicaID{m.TopicPartition, m.broker}]; at.dir != m.dir && slices.Contains(targets[m.TopicPartition], m.broker) {
			misplaced[m.TopicPartition], moving = true, moving || at.future == m.dir
		}
	}
	for _, tp := range common.SortedPartitions(targets) {
		_, reassigning := s.moving[tp]
		if reassigning || s.replicas[tp] != nil && (misplaced[tp] || !slices.Equal(s.replicas[tp], targets[tp])) {
			left, moving = append(left, tp), moving || reassigning
		}
	}
	return left, moving
}

// copiesFor lists the replicas that have to be written.
func (s survey) copiesFor(targets replicaMap, dirs []dirMove) (copies []replicaID) {
	for tp, to := range targets {
		for _, id := range except(to, s.source(tp)) {
			copies = append(copies, replicaID{tp, id})
		}
	}
	for _, m := range dirs {
		if slices.Contains(s.source(m.TopicPartition), m.broker) {
			copies = append(copies, replicaID{m.TopicPartition, m.broker})
		}
	}
	return copies
}

// copied estimates the bytes that have been copied, and those to copy in all.
func (s survey) copied(copies []replicaID, left []common.TopicPartition) (done, total int64) {
	for _, c := range copies {
		whole := s.size(c.TopicPartition)
		total += whole
		if _, unfinished := slices.BinarySearchFunc(left, c.TopicPartition, common.TopicPartition.Compare); unfinished {
			_, whole = s.logs[c].newest()
		}
		done += whole
	}
	return done, total
}

// guardDisks cancels the copies to a disk that has used up half of its reserve, as when partitions grow more than was foreseen.
func (r rebalance) guardDisks(s survey, copies []replicaID) (cancelled []replicaID, cause error) {
	undo, stay := replicaMap{}, []dirMove(nil)
	for _, c := range copies {
		log := s.logs[c]
		path, _ := log.newest()
		dir := dirOf(s.dirs[c.broker][path])
		switch {
		case dir.Total <= 0 || dir.Usable >= dir.Reserve()/2:
			continue
		case log.future != "":
			stay = append(stay, dirMove{c.TopicPartition, c.broker, log.dir})
		case slices.Contains(s.moving[c.TopicPartition].adding, c.broker):
			undo[c.TopicPartition] = nil
		default:
			continue
		}
		cancelled = append(cancelled, c)
		cause = fmt.Errorf("Only %s is free in %s on broker %d, so the copies to it are cancelled.", command.Bytes(float64(dir.Usable)), command.Printable(path), c.broker)
	}
	if len(undo) > 0 {
		cause = errors.Join(cause, r.move(undo))
	}
	return cancelled, errors.Join(cause, r.requestDirs(stay))
}

// clearThrottles also finds those that an interrupted run left.
func (r rebalance) clearThrottles(now placement) error {
	described, err := r.client.DescribeTopicConfigs(r.Ctx, topicsOf(now.replicas)...)
	var topics []string
	for _, topic := range described {
		if slices.ContainsFunc(topic.Configs, func(c kadm.Config) bool {
			return c.Source == kmsg.ConfigSourceDynamicTopicConfig && (c.Key == leaderThrottledReplicas || c.Key == followerThrottledReplicas)
		}) {
			topics = append(topics, topic.Name)
		}
	}
	return errors.Join(err, unthrottle(r, now.liveIDs(), topics))
}

func (r rebalance) electPreferred(now placement) error {
	partitions := slices.DeleteFunc(common.SortedPartitions(now.replicas), func(tp common.TopicPartition) bool {
		return now.leaders[tp] == now.replicas[tp][0] || !r.covers(tp.Topic)
	})
	if len(partitions) == 0 {
		return nil
	}
	outcomes, err := elect(r.Ctx, r.client, false, partitions)
	for _, tp := range common.SortedPartitions(outcomes) {
		if failure := outcomes[tp]; failure != nil && !errors.Is(failure, kerr.ElectionNotNeeded) {
			r.Notef("Warning: %s keeps its leader for now: %v", command.PartitionName(tp), failure)
		}
	}
	return err
}
