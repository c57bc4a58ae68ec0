// Package assignor decides which member of a group should read which partition.
//
// Both assignors leave their own result as it is. A group's target assignment therefore needs no
// record: the next coordinator gets it again from what the members hold.
package assignor

import (
	"cmp"
	"slices"
)

// Nobody is the owner of a partition that has none.
const Nobody = -1

// Group is an assignor's input and, in its topics' Owners, its output. Members, subscriptions
// and topics are named by their places in it.
type Group struct {
	Members []Member
	// Subscriptions are lists of topics, each in rising order. Members that read the same topics share one.
	Subscriptions [][]int
	Topics        []Topic
	// InRack reports whether a member in a rack would read a partition without leaving it.
	InRack func(rack string, topic, partition int) bool
}

// Member is one consumer.
type Member struct {
	// Name orders the members for Range. A static member's stays the same when it restarts.
	Name         string
	Rack         string // empty if it has none
	Subscription int
}

// Topic is a topic that some member subscribes to.
type Topic struct {
	// Owners has a member for each partition, or Nobody. An owner subscribes to the topic.
	Owners []int
}

// Named returns the assignor that has a name in Kafka, or nil.
func Named(name string) func(*Group) {
	switch name {
	case "uniform":
		return Uniform
	case "range":
		return Range
	}
	return nil
}

// Range divides each topic into consecutive runs, one for each subscriber. Topics with the same
// subscribers and size are divided alike, so a member can join their records by key.
func Range(g *Group) {
	order := make([]int, len(g.Members))
	for m := range order {
		order[m] = m
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(g.Members[a].Name, g.Members[b].Name) })
	ranks := make([][]int, len(g.Subscriptions))
	for rank, m := range order {
		s := g.Members[m].Subscription
		ranks[s] = append(ranks[s], rank)
	}
	var readers []int
	for t, subscriptions := range g.subscriptionsByTopic() {
		owners, count := g.Topics[t].Owners, 0
		readers = readers[:0]
		for _, s := range subscriptions {
			count += len(ranks[s])
			readers = append(readers, ranks[s][:min(len(ranks[s]), len(owners))]...) // later ones get nothing
		}
		slices.Sort(readers)
		for i := 0; len(owners) > 0; i++ {
			share := (len(owners) + count - i - 1) / (count - i)
			for p := range share {
				owners[p] = order[readers[i]]
			}
			owners = owners[share:]
		}
	}
}

func (g *Group) subscriptionsByTopic() [][]int {
	byTopic := make([][]int, len(g.Topics))
	for s, topics := range g.Subscriptions {
		for _, t := range topics {
			byTopic[t] = append(byTopic[t], s)
		}
	}
	return byTopic
}
