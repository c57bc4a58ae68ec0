package consumer

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/zurau-mq/zurau/broker/metadata"
)

// rightsInterval is how soon a change of the ACLs shows in what a pattern stands for.
const rightsInterval = time.Minute

// subscription is a sorted list of topics that some members read, whether the topics exist or not.
type subscription struct {
	key     string
	topics  []string
	members int
}

// interest is what a member wants to read.
type interest struct {
	names   []string       // sorted
	pattern *sharedPattern // or nil
	// maySee limits the pattern to the topics that the member may describe. It is nil if there are no ACLs.
	maySee func(topic string) bool
	// guessed says that reads rests on a guess at the member's rights, since this coordinator has not heard from its process.
	guessed bool
	reads   *subscription // what all that comes to
}

func (in *interest) patternSource() string {
	if in.pattern == nil {
		return ""
	}
	return in.pattern.source
}

func (in *interest) topics() []string {
	if in.pattern == nil {
		return in.names
	}
	topics := slices.Clone(in.names)
	for _, topic := range in.pattern.matches {
		if in.maySee == nil || in.maySee(topic) {
			topics = append(topics, topic)
		}
	}
	return sortedSet(topics)
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// subscriptions holds each distinct subscription and pattern of a group once.
type subscriptions struct {
	byKey    map[string]*subscription
	byTopic  map[string]int // how many of them have each topic
	patterns map[string]*sharedPattern

	layout    uint64    // of the metadata in which the topics were last looked up
	rightsDue time.Time // when the members' rights are next looked up
}

func (s *subscriptions) covers(topic string) bool {
	if s.byTopic[topic] > 0 {
		return true
	}
	for _, p := range s.patterns {
		if _, ok := slices.BinarySearch(p.matches, topic); ok {
			return true
		}
	}
	return false
}

// set has a member read some topics, and reports whether that is a change.
func (s *subscriptions) set(mb *member, topics []string) bool {
	if mb.reads != nil && slices.Equal(mb.reads.topics, topics) {
		return false
	}
	if s.byKey == nil {
		s.byKey, s.byTopic, s.patterns = map[string]*subscription{}, map[string]int{}, map[string]*sharedPattern{}
	}
	var key []byte
	for _, topic := range topics {
		key = kbin.AppendCompactString(key, topic)
	}
	next := s.byKey[string(key)]
	if next == nil {
		next = &subscription{key: string(key), topics: topics}
		s.byKey[next.key] = next
		s.count(next, 1)
	}
	next.members++
	s.unshare(mb.reads)
	mb.reads = next
	if mb.pattern == nil {
		mb.names = next.topics // so that members share the memory
	}
	return true
}

func (s *subscriptions) unshare(sub *subscription) {
	if sub == nil {
		return
	}
	sub.members--
	if sub.members == 0 {
		delete(s.byKey, sub.key)
		s.count(sub, -1)
	}
}

func (s *subscriptions) count(sub *subscription, delta int) {
	for _, topic := range sub.topics {
		addCount(s.byTopic, topic, delta)
	}
}

func (s *subscriptions) setPattern(mb *member, p Pattern, cluster *metadata.Snapshot) {
	s.dropPattern(mb)
	if p.source == "" {
		return
	}
	if s.patterns[p.source] == nil {
		s.patterns[p.source] = &sharedPattern{Pattern: p}
		s.patterns[p.source].match(cluster)
	}
	mb.pattern = s.patterns[p.source]
	mb.pattern.members++
}

func (s *subscriptions) dropPattern(mb *member) {
	if p := mb.pattern; p != nil {
		mb.pattern = nil
		p.members--
		if p.members == 0 {
			delete(s.patterns, p.source)
		}
	}
}

func (s *subscriptions) drop(mb *member) {
	s.dropPattern(mb)
	s.unshare(mb.reads)
}

// resolve works out what a member reads, and reports whether that has changed. Its target loses
// at once what it no longer reads, though the next assignment may be a moment away.
func (g *Group) resolve(mb *member) bool {
	if !g.reading.set(mb, mb.topics()) {
		return false
	}
	mb.complete = false
	mb.target = slices.DeleteFunc(mb.target, func(p partition) bool {
		_, reads := slices.BinarySearch(mb.reads.topics, g.targets.name(p.topic))
		return !reads
	})
	return true
}

// followTopics reports whether the topics that the members read have changed since its last call.
func (g *Group) followTopics() (changed bool) {
	s, cluster := &g.reading, g.settings.Cluster()
	resolve := len(s.patterns) > 0 && !g.now.Before(s.rightsDue)
	if s.layout != cluster.Layout {
		s.layout = cluster.Layout
		for _, p := range s.patterns {
			resolve = p.match(cluster) || resolve
		}
		changed = !g.Rebalancing() && !slices.Equal(g.targets.topics, g.subscribedTopics(cluster))
	}
	if resolve {
		s.rightsDue = g.now.Add(rightsInterval)
		for _, mb := range g.members.list {
			changed = mb.pattern != nil && g.resolve(mb) || changed
		}
	}
	return changed
}
