package status

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/traffic"
)

const (
	// A snapshot is reused for minAge, or in a large cluster for ageFactor times as long as it took
	// to make, up to maxAge or until a broker comes or goes. That bounds the load from open pages.
	minAge, ageFactor, maxAge = time.Second, 5, 10 * time.Second
	// maxGap is the longest time between snapshots over which a rate passes for the present one.
	maxGap = 30 * time.Second
)

// snapshot is the cluster at about one moment.
type snapshot struct {
	at, until time.Time
	self      int32
	config    *config.Live
	cluster   *metadata.Snapshot
	left      map[int32]time.Time

	// What the others answered. A broker that did not has no entry.
	roster     roster
	watermarks byPartition
	ends       map[int32]byPartition
	storage    map[int32]storage
	listings   map[int32]groupListing
	moves      map[common.TopicPartition][]int32
	minISRs    minISRs
	top        traffic.Top

	// What takes the snapshot before too.
	reached byPartition       // the last known high watermarks
	rates   map[string]amount // offsets a second, by topic
	history []sample

	// What follows from all that.
	doubt   string // why the metadata may be out of date
	brokers []*brokerRow
	topics  []topicRow
	groups  []groupRow
	// someGroupsUnknown is set unless every coordinator has listed all of its groups, with their commits.
	someGroupsUnknown bool
	notices           []tag
}

type groupListing struct {
	groups []*groupState
	whole  bool
}

// snapshot returns a recent snapshot, and makes one if need be.
func (p *Page) snapshot() *snapshot {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.latest
	if before == nil {
		before = &snapshot{cluster: new(metadata.Snapshot)}
	} else if time.Now().Before(before.until) && slices.Equal(liveIDs(before.cluster), liveIDs(p.source.Cluster.Load())) {
		return before
	}
	if time.Since(before.at) > maxGap {
		p.traffic = traffic.Watcher{Ask: traffic.AskPeers(p.source.Peers)}
	}
	v := p.survey()
	v.inherit(before)
	v.topics, v.brokers = v.topicRows(), v.brokerRows()
	v.groups, v.someGroupsUnknown = v.groupRows(before.groups)
	v.notices = v.review()
	v.history = slices.DeleteFunc(slices.Clone(before.history), func(old sample) bool { return v.at.Sub(old.at) > chartSpan })
	v.history = append(v.history, v.sample())
	v.until = time.Now().Add(min(max(minAge, ageFactor*time.Since(v.at)), maxAge))
	p.latest = v
	return v
}

// survey asks ZooKeeper and every broker at once.
func (p *Page) survey() *snapshot {
	s, peers := p.source, p.source.Peers
	v := &snapshot{at: time.Now(), self: s.Config.Broker().BrokerID, config: s.Config, cluster: s.Cluster.Load()}
	live := liveIDs(v.cluster)
	var partitions []common.TopicPartition
	held := map[int32][]common.TopicPartition{}
	for _, id := range live {
		held[id] = nil
	}
	for tp, partition := range v.partitions {
		partitions = append(partitions, tp)
		for _, id := range partition.Replicas {
			if list, live := held[id]; live {
				held[id] = append(list, tp)
			}
		}
	}
	ctx, cancel := context.WithTimeout(p.ctx, PeerTimeout)
	defer cancel()
	var zookeeperErr error
	var asking sync.WaitGroup
	asking.Go(func() { v.roster, zookeeperErr = readRoster(ctx, s.ZooKeeper) })
	asking.Go(func() { v.watermarks = HighWatermarks(ctx, peers, v.cluster, partitions) })
	asking.Go(func() { v.ends = listOffsets(ctx, peers, asDebugger, held) })
	asking.Go(func() { v.moves = listMoves(ctx, peers, v.cluster.ControllerID) })
	asking.Go(func() { v.minISRs = v.askMinISRs(ctx, peers) })
	asking.Go(func() { v.top = p.traffic.Next(ctx, live) })
	asking.Go(func() {
		v.storage = askEach(slices.Values(live), func(id int32) (storage, bool) { return describeStorage(ctx, peers, id) })
	})
	v.listings = askEach(slices.Values(live), func(id int32) (groupListing, bool) {
		groups, err := listGroups(ctx, peers, id)
		return groupListing{groups, err == nil}, true
	})
	asking.Wait()
	v.left, v.doubt = p.departures.all(), v.doubtOf(zookeeperErr, s.Registered())
	return v
}

// partitions yields every partition, each topic's in order.
func (v *snapshot) partitions(yield func(common.TopicPartition, metadata.Partition) bool) {
	for _, t := range v.cluster.Topics {
		for _, p := range t.Partitions {
			if !yield(common.TopicPartition{Topic: t.Name, Partition: p.Index}, p) {
				return
			}
		}
	}
}

// inherit works out the rates, and keeps what is still true of the snapshot before.
func (v *snapshot) inherit(before *snapshot) {
	v.reached = maps.Clone(v.watermarks)
	elapsed, written := v.at.Sub(before.at), map[string]amount{}
	for tp, p := range v.partitions {
		was, existed := before.cluster.Partition(tp)
		existed = existed && before.cluster.TopicID(tp.Topic) == v.cluster.TopicID(tp.Topic)
		now, earlier := v.watermarks.at(tp), before.watermarks.at(tp)
		sum := written[tp.Topic]
		if existed && elapsed <= maxGap && !now.partial && !earlier.partial {
			sum.n += max(now.n-earlier.n, 0)
		} else {
			sum.partial = true
		}
		written[tp.Topic] = sum
		if reached, ok := before.reached[tp]; ok && existed && now.partial {
			v.reached[tp] = reached
		}
		// The controller may be silent, or have ended a move after the metadata was read.
		if adding := before.moves[tp]; adding != nil && v.moves[tp] == nil && existed && was.PartitionEpoch == p.PartitionEpoch {
			v.moves[tp] = adding
		}
	}
	for leader, told := range before.minISRs {
		if v.minISRs[leader] == nil { // a leader reads its answer from ZooKeeper
			v.minISRs[leader] = told
		}
	}
	v.rates = make(map[string]amount, len(written))
	for topic, sum := range written {
		v.rates[topic] = rate(float64(sum.n)/elapsed.Seconds(), sum.partial)
	}
}

func (v *snapshot) sample() sample {
	s := sample{at: v.at, bytesIn: rate(v.top.Total.BytesIn, v.someTrafficUnknown()), bytesOut: rate(v.top.Total.BytesOut, v.someTrafficUnknown())}
	s.records.partial, s.lag.partial = len(v.cluster.Brokers) == 0, v.someGroupsUnknown
	for topic, written := range v.rates {
		if !metadata.IsInternal(topic) {
			s.records.add(written)
		}
	}
	for _, g := range v.groups {
		s.lag.add(g.lag)
	}
	return s
}

func (v *snapshot) isLive(broker int32) bool {
	_, live := v.cluster.Broker(broker)
	return live
}

func (v *snapshot) answers(broker int32) bool { return v.ends[broker] != nil }

// wellTag is for what looks well. It is green only if the metadata is current.
func (v *snapshot) wellTag(text string) tag {
	if v.doubt != "" {
		return tag{plain, "last seen " + text}
	}
	return tag{good, text}
}
