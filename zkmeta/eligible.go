package zkmeta

import (
	"context"
	"errors"
	"strings"

	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// Eligible lists the replicas of a partition that left its ISR as that fell
// below MinISR, or later. A Zurau leader holds its high watermark still from
// then on, so each of them has every committed record. The zero value is no list.
type Eligible struct {
	Replicas []int32 `json:"replicas"`
	MinISR   int     `json:"min_isr"`
	// ISR is the partition's when the list was written.
	ISR []int32 `json:"isr"`
}

type eligibleJSON struct {
	Version int `json:"version"`
	Eligible
}

// keeperJSON names the last controller that kept the lists.
type keeperJSON struct {
	Version         int   `json:"version"`
	ControllerEpoch int32 `json:"controller_epoch"`
}

// EligibleLists is one controller's access to the lists, which stand at
// /zurau/eligible/TOPIC_ID/PARTITION. It is not safe for concurrent use.
type EligibleLists struct {
	s      *Session
	term   Term
	topics map[string]bool // the ids that have a znode
}

// EligibleZnodes is the access to the lists of eligible replicas.
type EligibleZnodes struct{ s *Session }

// inheritLists returns the ops that pass the lists on from the last term, if
// that kept them. They go into the election's multi, so that a controller that
// dies at once does not pass for one that ignored the lists.
func (z EligibleZnodes) inheritLists(ctx context.Context, last Term) ([]zkclient.Op, error) {
	keeper, err := getOwn[keeperJSON](ctx, z.s, eligiblePath)
	if zkclient.IsNodeError(err) || err == nil && keeper.ControllerEpoch != last.Epoch {
		return nil, nil
	}
	return []zkclient.Op{zkclient.SetOp(eligiblePath, encode(keeperJSON{ownFormat, last.Epoch + 1}), zkclient.AnyVersion)}, err
}

// Keep takes over the lists at the start of a term. Unless the
// term just before kept them too, it deletes them all. It fails with
// ErrNewerFormat, and changes nothing, if a newer Zurau kept them.
func (z EligibleZnodes) Keep(ctx context.Context, term Term) (*EligibleLists, error) {
	keeper, err := getOwn[keeperJSON](ctx, z.s, eligiblePath)
	if err != nil && !errors.Is(err, zkclient.ErrNoNode) && !errors.Is(err, ErrMalformed) {
		return nil, err
	}
	if err != nil || keeper.ControllerEpoch != term.Epoch {
		if err := z.s.DeleteTrees(ctx, term.Fence(), eligiblePath); err != nil {
			return nil, err
		}
		stamp := zkclient.CreateOp(eligiblePath, encode(keeperJSON{ownFormat, term.Epoch}), zkclient.Persistent)
		if _, err := z.s.Multi(ctx, append(term.Fence(), stamp)...); err != nil {
			return nil, err
		}
	}
	ids, err := z.s.List(ctx, eligiblePath)
	l := &EligibleLists{s: z.s, term: term, topics: map[string]bool{}}
	for _, id := range ids {
		l.topics[id] = true
	}
	return l, err
}

func eligibleTopicPath(topicID string) string { return eligiblePath + "/" + topicID }

func eligibleListPath(topicID string, partition int32) string {
	return eligibleTopicPath(topicID) + "/" + itoa(partition)
}

// Read returns a partition's list. One that is malformed is deleted. Reads may run concurrently.
func (l *EligibleLists) Read(ctx context.Context, topicID string, partition int32) (Eligible, error) {
	if !l.topics[topicID] {
		return Eligible{}, nil
	}
	path := eligibleListPath(topicID, partition)
	j, err := getOwn[eligibleJSON](ctx, l.s, path)
	if errors.Is(err, ErrMalformed) || err == nil && len(j.Replicas) == 0 {
		return Eligible{}, l.s.DeleteTrees(ctx, l.term.Fence(), path)
	}
	return j.Eligible, zkclient.Ignore(err, zkclient.ErrNoNode)
}

// Prepare makes room for the lists of these topics.
func (l *EligibleLists) Prepare(ctx context.Context, topicIDs []string) error {
	var creates [][]zkclient.Op
	for _, id := range topicIDs {
		if !l.topics[id] {
			l.topics[id] = true
			creates = append(creates, []zkclient.Op{zkclient.CreateOp(eligibleTopicPath(id), nil, zkclient.Persistent)})
		}
	}
	return l.s.ApplyAll(ctx, l.term.Fence(), creates, zkclient.ErrNodeExists)
}

// Ops returns the ops that make list a partition's, in a topic that has been
// prepared. had tells whether it has one now.
func (l *EligibleLists) Ops(topicID string, partition int32, list Eligible, had bool) []zkclient.Op {
	switch {
	case len(list.Replicas) > 0 && had:
		return []zkclient.Op{ReplaceEligibleOp(topicID, partition, list)}
	case len(list.Replicas) > 0:
		return []zkclient.Op{zkclient.CreateOp(eligibleListPath(topicID, partition), encode(eligibleJSON{ownFormat, list}), zkclient.Persistent)}
	case had:
		return []zkclient.Op{zkclient.DeleteOp(eligibleListPath(topicID, partition), zkclient.AnyVersion)}
	}
	return nil
}

// ReplaceEligibleOp overwrites a partition's list. It must go with a conditional write of the
// partition's state, whose version guards both.
func ReplaceEligibleOp(topicID string, partition int32, list Eligible) zkclient.Op {
	return zkclient.SetOp(eligibleListPath(topicID, partition), encode(eligibleJSON{ownFormat, list}), zkclient.AnyVersion)
}

// ListsGone reports whether a write with Ops failed because someone deleted the lists.
func ListsGone(err error) bool {
	failure, ok := errors.AsType[*zkclient.NodeError](err)
	return ok && errors.Is(err, zkclient.ErrNoNode) && strings.HasPrefix(failure.Path, eligiblePath+"/")
}

// Remove deletes the lists of deleted topics. It may run beside the other methods.
func (l *EligibleLists) Remove(ctx context.Context, topicIDs []string) error {
	return l.s.DeleteTrees(ctx, l.term.Fence(), mapped(topicIDs, eligibleTopicPath)...)
}
