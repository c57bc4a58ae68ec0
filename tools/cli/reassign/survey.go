package reassign

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/tools/cli/reassign/planner"
)

// A survey is a placement with the brokers' directories, and the size of each replica.
type survey struct {
	placement
	at   time.Time
	dirs kadm.DescribedAllLogDirs
	logs map[replicaID]storedLog
	// unanswered names the brokers that are missing from dirs.
	unanswered error
}

type replicaID struct {
	common.TopicPartition
	broker int32
}

// A storedLog is a replica's directory and, during a move between directories, its next one.
type storedLog struct {
	dir, future      string
	size, futureSize int64
}

func (l storedLog) newest() (dir string, size int64) {
	if l.future != "" {
		return l.future, l.futureSize
	}
	return l.dir, l.size
}

func (r rebalance) survey() (s survey, err error) {
	if s.placement, err = r.placement(); err != nil {
		return s, err
	}
	s.at, s.logs = time.Now(), map[replicaID]storedLog{}
	if s.dirs, err = r.client.DescribeAllLogDirs(r.Ctx, nil); err != nil {
		s.unanswered = fmt.Errorf("Cannot read the sizes of the replicas: %w", err)
	}
	for broker, dirs := range s.dirs {
		dirs.EachPartition(func(p kadm.DescribedLogDirPartition) {
			id := replicaID{common.TopicPartition{Topic: p.Topic, Partition: p.Partition}, broker}
			log := s.logs[id]
			if p.IsFuture {
				log.future, log.futureSize = p.Dir, p.Size
			} else {
				log.dir, log.size = p.Dir, p.Size
			}
			s.logs[id] = log
		})
	}
	return s, nil
}

// size is that of a partition's largest replica.
func (s survey) size(tp common.TopicPartition) (most int64) {
	for _, id := range s.replicas[tp] {
		most = max(most, s.logs[replicaID{tp, id}].size)
	}
	return most
}

// dirMoves returns the moves between directories that are under way.
func (s survey) dirMoves() (moves []dirMove) {
	for id, log := range s.logs {
		if log.future != "" {
			moves = append(moves, dirMove{id.TopicPartition, id.broker, log.future})
		}
	}
	return moves
}

func dirOf(d kadm.DescribedLogDir) planner.Dir {
	return planner.Dir{Path: d.Dir, Total: d.TotalBytes, Usable: d.UsableBytes}
}

// brokers returns those that may get replicas. The space that moves under way have yet to fill counts as taken.
func (s survey) brokers(drain []int32) (brokers []planner.Broker) {
	owed := map[planner.Replica]int64{}
	for _, c := range s.copiesFor(s.targetsWith(nil), s.dirMoves()) {
		dir, size := s.logs[c].newest()
		owed[planner.Replica{Broker: c.broker, Dir: dir}] += max(s.size(c.TopicPartition)-size, 0)
	}
	for _, live := range s.live {
		b := planner.Broker{ID: live.ID, Rack: live.Rack}
		for _, described := range s.dirs[b.ID].Sorted() {
			if d := dirOf(described); described.Err == nil {
				// A replica that has no directory yet may get any.
				d.Usable -= owed[planner.Replica{Broker: b.ID, Dir: d.Path}] + owed[planner.Replica{Broker: b.ID}]
				b.Dirs = append(b.Dirs, d)
			}
		}
		if len(b.Dirs) > 0 && !slices.Contains(drain, b.ID) {
			brokers = append(brokers, b)
		}
	}
	slices.SortFunc(brokers, func(a, b planner.Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers
}

// flows are the bytes a second that clients write to each partition, and read from it.
type flows struct {
	in, out map[common.TopicPartition]float64
	// uncounted are the brokers that do not tell what is read from them.
	uncounted []int32
}

// watch measures the traffic, and returns a newer survey. Writes show in how the logs grow. Reads are
// counted by topic, and only by Zurau's brokers; a topic's are shared out as its writes are.
func (r rebalance) watch(before survey) (survey, flows, error) {
	load := flows{in: map[common.TopicPartition]float64{}, out: map[common.TopicPartition]float64{}}
	if r.sample == 0 {
		return before, load, nil
	}
	watcher := traffic.Watcher{Ask: func(ctx context.Context, broker int32, req kmsg.Request) (kmsg.Response, error) {
		return r.client.Kgo.Broker(int(broker)).Request(ctx, req)
	}}
	watcher.Next(r.Ctx, before.liveIDs())
	if err := wait.Sleep(r.Ctx, r.sample); err != nil {
		return before, load, err
	}
	top := watcher.Next(r.Ctx, before.liveIDs())
	after, err := r.survey()
	if err != nil {
		return after, load, err
	}
	load.uncounted = except(after.liveIDs(), top.Counted)

	written, read, partitions := map[string]float64{}, map[string]float64{}, map[string]float64{}
	for tp := range after.replicas {
		// A replica that catches up grows faster than its partition, and one that retention cuts grows less.
		for _, id := range before.inSync[tp] {
			if was, known := before.logs[replicaID{tp, id}]; known {
				load.in[tp] = max(load.in[tp], float64(after.logs[replicaID{tp, id}].size-was.size)/after.at.Sub(before.at).Seconds())
			}
		}
		written[tp.Topic] += load.in[tp]
		partitions[tp.Topic]++
	}
	for _, row := range top.Topics {
		read[row.Name] = row.BytesOut
	}
	for tp := range after.replicas {
		switch {
		case len(load.uncounted) > 0:
			load.out[tp] = load.in[tp]
		case written[tp.Topic] > 0:
			load.out[tp] = read[tp.Topic] * load.in[tp] / written[tp.Topic]
		default:
			load.out[tp] = read[tp.Topic] / partitions[tp.Topic]
		}
	}
	return after, load, r.check(after)
}
