package controller

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// set is ready to use when nil. Code whose effects could show the order of a
// set goes through take or sorted.
type set[T comparable] map[T]struct{}

func (s *set[T]) add(v T) {
	if *s == nil {
		*s = set[T]{}
	}
	(*s)[v] = struct{}{}
}

func (s *set[T]) addAll(other set[T]) {
	for v := range other {
		s.add(v)
	}
}

func (s *set[T]) put(v T, member bool) {
	if member {
		s.add(v)
	} else {
		delete(*s, v)
	}
}

func (s set[T]) has(v T) bool {
	_, ok := s[v]
	return ok
}

type (
	partitionSet = set[*partition]
	topicNames   = set[string]
)

// sorted lists partitions by topic and number, without those of topics that are gone.
func sorted(s partitionSet) []*partition {
	list := make([]*partition, 0, len(s))
	for p := range s {
		if !p.topic.gone {
			list = append(list, p)
		}
	}
	slices.SortFunc(list, func(a, b *partition) int {
		if a.topic == b.topic {
			return cmp.Compare(a.index, b.index)
		}
		return cmp.Compare(a.topic.name, b.topic.name)
	})
	return list
}

// take empties a set of partitions and returns them sorted.
func take(s *partitionSet) []*partition {
	list := sorted(*s)
	*s = nil
	return list
}

// takeNames empties a set of names and returns them sorted.
func takeNames(s *topicNames) []string {
	list := sortedKeys(*s)
	*s = nil
	return list
}

func sortedKeys[M ~map[K]V, K cmp.Ordered, V any](m M) []K {
	return slices.Sorted(maps.Keys(m))
}

// Lists of replicas are never changed in place, since effects share them.

// only returns the ids that pass, and the list itself if all do.
func only(ids []int32, pass func(int32) bool) []int32 {
	fail := func(id int32) bool { return !pass(id) }
	if !slices.ContainsFunc(ids, fail) {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), fail)
}

func without(ids, others []int32) []int32 {
	return only(ids, func(id int32) bool { return !slices.Contains(others, id) })
}

func within(ids, others []int32) []int32 {
	return only(ids, func(id int32) bool { return slices.Contains(others, id) })
}

func union(ids, others []int32) []int32 {
	return slices.Concat(ids, without(others, ids))
}

func subset(ids, others []int32) bool { return len(within(ids, others)) == len(ids) }

func repeats(ids []int32) bool {
	sorted := slices.Clone(ids)
	slices.Sort(sorted)
	return len(slices.Compact(sorted)) != len(ids)
}

// first returns the first id that passes, or noLeader.
func first(ids []int32, pass func(int32) bool) int32 {
	if i := slices.IndexFunc(ids, pass); i >= 0 {
		return ids[i]
	}
	return noLeader
}

// byTopic yields each run of items that belong to one topic.
func byTopic[T any](items []T, topicOf func(T) *topic) iter.Seq2[*topic, []T] {
	return func(yield func(*topic, []T) bool) {
		for rest := items; len(rest) > 0; {
			t, n := topicOf(rest[0]), 1
			for n < len(rest) && topicOf(rest[n]) == t {
				n++
			}
			if !yield(t, rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}
