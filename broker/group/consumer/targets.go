package consumer

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/zurau-mq/zurau/broker/group/consumer/assignor"
	"github.com/zurau-mq/zurau/broker/metadata"
)

// After an assignment the next one waits, in proportion to the work, so that changes which come
// together share one. A small group hardly waits at all.
const (
	pausePerItem = 5 * time.Microsecond
	longestPause = time.Second
)

// topic is a topic that exists and that some member reads.
type topic struct {
	id   metadata.TopicID
	name string
	size int
}

func (t topic) compareID(id metadata.TopicID) int { return bytes.Compare(t.id[:], id[:]) }

// targets says how the members' targets came about.
type targets struct {
	epoch     int32
	topics    []topic // by id
	notBefore time.Time
}

func (t *targets) name(id metadata.TopicID) string {
	if i, ok := slices.BinarySearchFunc(t.topics, id, topic.compareID); ok {
		return t.topics[i].name
	}
	return ""
}

func (g *Group) subscribedTopics(cluster *metadata.Snapshot) []topic {
	topics := make([]topic, 0, len(g.reading.byTopic))
	for name := range g.reading.byTopic {
		if t := cluster.Topics[name]; t != nil && !t.ID.IsZero() {
			topics = append(topics, topic{t.ID, name, t.Size()})
		}
	}
	slices.SortFunc(topics, func(a, b topic) int { return a.compareID(b.id) })
	return topics
}

// assignor returns the one that most members ask for.
func (g *Group) assignor() string {
	votes := map[string]int{}
	for _, mb := range g.members.list {
		votes[mb.assignor]++
	}
	return slices.MaxFunc(g.settings.Assignors, func(a, b string) int { return cmp.Compare(votes[a], votes[b]) })
}

func (g *Group) assignIfDue() {
	if !g.Rebalancing() || g.occupied && !g.alarm.Due(g.now, g.targets.notBefore) {
		return
	}
	work := g.assign()
	g.targets.epoch, g.targets.notBefore = g.epoch, g.now.Add(min(time.Duration(work)*pausePerItem, longestPause))
	g.out.Assigned, g.log.next.own = g.occupied, true
}

// assign gives each member a new target, starting from the old ones. It returns how much work that was.
func (g *Group) assign() (work int) {
	cluster := g.settings.Cluster()
	topics := g.subscribedTopics(cluster)
	problem := &assignor.Group{Topics: make([]assignor.Topic, len(topics)), Members: make([]assignor.Member, g.Size())}
	byName := make(map[string]int, len(topics))
	for i, t := range topics {
		problem.Topics[i].Owners, byName[t.name] = slices.Repeat([]int{assignor.Nobody}, t.size), i
	}
	racks, numbers := newRackMap(cluster, topics), map[*subscription]int{}
	problem.InRack = racks.holds
	for m, mb := range g.members.list {
		number, known := numbers[mb.reads]
		if !known {
			var read []int
			for _, name := range mb.reads.topics {
				if t, exists := byName[name]; exists {
					read, work = append(read, t), work+topics[t].size
				}
			}
			slices.Sort(read)
			number, numbers[mb.reads] = len(problem.Subscriptions), len(problem.Subscriptions)
			problem.Subscriptions = append(problem.Subscriptions, read)
		}
		problem.Members[m] = assignor.Member{Name: *cmp.Or(mb.instanceID, &mb.id), Rack: racks.known(mb.rack), Subscription: number}
		for _, p := range mb.target { // after an upgrade, whatever a classic leader has made up
			t, exists := slices.BinarySearchFunc(topics, p.topic, topic.compareID)
			if _, reads := slices.BinarySearch(problem.Subscriptions[number], t); exists && reads && 0 <= p.index && int(p.index) < topics[t].size {
				problem.Topics[t].Owners[p.index] = m
			}
		}
		mb.target, mb.complete = mb.target[:0], false
	}
	assignor.Named(g.assignor())(problem)
	for t, assigned := range problem.Topics {
		for index, m := range assigned.Owners {
			mb := g.members.list[m]
			mb.target = append(mb.target, partition{topics[t].id, int32(index)})
		}
	}
	g.targets.topics = topics
	return work + g.Size()
}

// rackMap says where the replicas of a group's partitions are.
type rackMap struct {
	topics  []*metadata.Topic
	brokers map[int32]string
	racks   map[string]bool
}

func newRackMap(cluster *metadata.Snapshot, topics []topic) rackMap {
	r := rackMap{brokers: map[int32]string{}, racks: map[string]bool{}}
	for _, b := range cluster.Brokers {
		if b.Rack != nil {
			r.brokers[b.ID], r.racks[*b.Rack] = *b.Rack, true
		}
	}
	for _, t := range topics {
		r.topics = append(r.topics, cluster.Topics[t.name])
	}
	return r
}

// known returns a member's rack if a broker is there, and else none.
func (r rackMap) known(rack string) string {
	if r.racks[rack] {
		return rack
	}
	return ""
}

// holds reports whether a partition has a replica in a rack. A broker that is down
// counts as being in every rack, so that its restart moves no partition.
func (r rackMap) holds(rack string, topic, index int) bool {
	p, _ := r.topics[topic].Partition(int32(index))
	return slices.ContainsFunc(p.Replicas, func(id int32) bool {
		at, known := r.brokers[id]
		return !known || at == rack
	})
}
