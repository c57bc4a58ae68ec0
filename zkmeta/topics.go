package zkmeta

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// Assignment maps partitions to their replicas.
type Assignment map[int32][]int32

// Topic is a topic's znode.
type Topic struct {
	Name string
	// ID is empty for a topic that has not been given one.
	ID         string
	Partitions Assignment
	// Adding and Removing hold only the partitions that are being reassigned.
	Adding, Removing Assignment
	// Version is the znode version that was read, and that an update expects.
	Version int32
}

type topicJSON struct {
	Version    int        `json:"version"`
	ID         string     `json:"topic_id,omitempty"`
	Partitions Assignment `json:"partitions"`
	Adding     Assignment `json:"adding_replicas"`
	Removing   Assignment `json:"removing_replicas"`
}

// TopicPath is the path of a topic's znode.
func TopicPath(topic string) string { return TopicsPath + "/" + escapeName(topic) }

func (t Topic) encode() []byte {
	partitions := make(Assignment, len(t.Partitions))
	for p, replicas := range t.Partitions {
		partitions[p] = orEmpty(replicas)
	}
	return encode(topicJSON{3, t.ID, partitions, nonEmpty(t.Adding), nonEmpty(t.Removing)})
}

// nonEmpty returns a copy, never nil, without the partitions that list nobody.
func nonEmpty(a Assignment) Assignment {
	kept := Assignment{}
	maps.Copy(kept, a)
	maps.DeleteFunc(kept, func(_ int32, replicas []int32) bool { return len(replicas) == 0 })
	return kept
}

func parseTopic(node zkclient.Node) (Topic, error) {
	var j topicJSON
	if err := json.Unmarshal(node.Data, &j); err != nil {
		return Topic{}, err
	}
	if j.Partitions == nil {
		return Topic{}, errors.New("it has no partitions")
	}
	for p := range j.Partitions {
		if p < 0 {
			return Topic{}, fmt.Errorf("it has a partition %d", p)
		}
	}
	return Topic{ID: j.ID, Partitions: j.Partitions, Adding: nonEmpty(j.Adding), Removing: nonEmpty(j.Removing), Version: node.Stat.Version}, nil
}

// Topics is the access to the topics under /brokers/topics, and the requests to delete them.
type Topics struct{ s *Session }

// Names lists the topics, sorted, with those that are marked for deletion.
func (z Topics) Names(ctx context.Context) ([]string, error) { return z.s.List(ctx, TopicsPath) }

// Get reads a topic. It fails with ErrNoNode if there is none.
func (z Topics) Get(ctx context.Context, name string) (Topic, error) {
	t, err := getAs(ctx, z.s, TopicPath(name), parseTopic)
	t.Name = name
	return t, err
}

// GetAll reads many topics.
func (z Topics) GetAll(ctx context.Context, names []string) ([]zkclient.Found[Topic], error) {
	found, err := getAllAs(ctx, z.s, mapped(names, TopicPath), parseTopic)
	for i := range found {
		found[i].Value.Name = names[i]
	}
	return found, err
}

// NewTopic is a topic to create, with its settings.
type NewTopic struct {
	Topic
	Config map[string]string
}

// Create writes each topic's znode and config atomically. A topic that
// exists gets ErrNodeExists, and keeps its config. The base paths must exist.
func (z Topics) Create(ctx context.Context, topics []NewTopic) ([]error, error) {
	const configOp = 1
	changes := make([][]zkclient.Op, len(topics))
	for i, t := range topics {
		changes[i] = []zkclient.Op{
			zkclient.CreateOp(TopicPath(t.Name), t.encode(), zkclient.Persistent),
			zkclient.CreateOp(TopicEntity(t.Name).path(), encodeConfig(t.Config), zkclient.Persistent),
		}
	}
	return z.s.ApplyOrElse(ctx, nil, changes, func(change []zkclient.Op, failure *zkclient.NodeError) []zkclient.Op {
		if failure.Op != configOp || !errors.Is(failure, zkclient.ErrNodeExists) {
			return nil
		}
		// An earlier topic of this name left its config behind.
		return []zkclient.Op{change[0], zkclient.SetOp(change[configOp].Path, change[configOp].Data, zkclient.AnyVersion)}
	})
}

// Update rewrites each topic's znode if it is still at its Version, which then rises by one.
func (z Topics) Update(ctx context.Context, term Term, topics []Topic) ([]error, error) {
	changes := make([][]zkclient.Op, len(topics))
	for i, t := range topics {
		changes[i] = []zkclient.Op{zkclient.SetOp(TopicPath(t.Name), t.encode(), t.Version)}
	}
	return z.s.Apply(ctx, term.Fence(), changes)
}

func deletionMarkPath(topic string) string { return DeleteTopicsPath + "/" + escapeName(topic) }

// MarkForDeletion asks the controller to delete topics. A topic gets ErrNoNode
// if it does not exist, and ErrNodeExists if it is marked already.
func (z Topics) MarkForDeletion(ctx context.Context, topics []string) ([]error, error) {
	changes := make([][]zkclient.Op, len(topics))
	for i, topic := range topics {
		changes[i] = []zkclient.Op{zkclient.CheckOp(TopicPath(topic), zkclient.AnyVersion), zkclient.CreateOp(deletionMarkPath(topic), nil, zkclient.Persistent)}
	}
	return z.s.Apply(ctx, nil, changes)
}

// MarkedForDeletion lists the topics that await deletion, sorted.
func (z Topics) MarkedForDeletion(ctx context.Context) ([]string, error) {
	return z.s.List(ctx, DeleteTopicsPath)
}

// UnmarkForDeletion drops requests to delete topics.
func (z Topics) UnmarkForDeletion(ctx context.Context, term Term, topics []string) error {
	return z.s.DeleteTrees(ctx, term.Fence(), mapped(topics, deletionMarkPath)...)
}

// Remove deletes all znodes of topics. A topic's own znode, its config and
// its mark go last and together, and a topic of the same name that is created
// during the call loses nothing.
func (z Topics) Remove(ctx context.Context, term Term, topics []string) error {
	born := map[string]int64{} // each topic's czxid when first seen, or 0
	for len(topics) > 0 {
		found, err := zkclient.ReadPresent(ctx, topics, z.remainsOf)
		if err != nil {
			return err
		}
		changes := make([][]zkclient.Op, len(topics))
		var parents []string
		for i, r := range found {
			if czxid, seen := born[topics[i]]; !seen || r.czxid == 0 || r.czxid == czxid {
				born[topics[i]], changes[i], parents = r.czxid, r.deletes, append(parents, r.parents...)
			}
		}
		if err := z.s.DeleteBelow(ctx, term.Fence(), parents); zkclient.Ignore(err, zkclient.ErrNotEmpty) != nil {
			return err
		}
		errs, err := z.s.Apply(ctx, term.Fence(), changes)
		if err != nil {
			return err
		}
		var left []string
		for i, err := range errs {
			if zkclient.IsRace(err) {
				left = append(left, topics[i])
			} else if err != nil {
				return err
			}
		}
		topics = left
	}
	return nil
}

// remains is what is left to delete of a topic.
type remains struct {
	czxid   int64 // of the topic's znode, or 0
	deletes []zkclient.Op
	parents []string // those of the deleted znodes that have children
}

func (z Topics) remainsOf(ctx context.Context, topic string) (remains, error) {
	var r remains
	// The topic's znode is read last, so a new topic's config is never seen without it.
	for _, path := range []string{TopicEntity(topic).path(), deletionMarkPath(topic), TopicPath(topic)} {
		stat, err := z.s.Stat(ctx, path)
		if errors.Is(err, zkclient.ErrNoNode) {
			continue
		}
		if err != nil {
			return r, err
		}
		r.deletes = append(r.deletes, zkclient.DeleteOp(path, stat.Version))
		if stat.NumChildren > 0 {
			r.parents = append(r.parents, path)
		}
		if path == TopicPath(topic) {
			r.czxid = stat.Czxid
		}
	}
	return r, nil
}
