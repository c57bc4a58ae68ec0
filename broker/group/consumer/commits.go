package consumer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/group/classic"
	"github.com/zurau-mq/zurau/broker/group/offsets"
)

// Commit is a request to commit offsets.
type Commit struct {
	From          classic.Identity
	Offsets       []offsets.Offset
	Transactional bool
	// OldVersion says that the request's version is from before this protocol, and lacks its errors.
	OldVersion bool
}

// AdmitCommit decides whether a client may commit offsets. For a member's
// commit outside a transaction it also returns that member's Committer.
func (g *Group) AdmitCommit(c Commit) (*coordinator.Committer, error) {
	if c.From.Outside(!g.occupied, c.Transactional) {
		return nil, nil
	}
	mb, err := g.members.find(c.From.MemberID, c.From.InstanceID)
	switch {
	case err != nil:
		return nil, err
	case c.OldVersion && mb.classic == nil:
		return nil, kerr.UnsupportedVersion
	case !mb.mayCommit(c.From.Generation, c.Offsets):
		if c.Transactional || mb.classic != nil {
			return nil, kerr.IllegalGeneration
		}
		return nil, kerr.StaleMemberEpoch
	case c.Transactional:
		return nil, nil
	}
	return &mb.commits, nil
}

// mayCommit lets an older epoch pass for partitions that the member has had ever since (KIP-1251).
// Otherwise any heartbeat that overtook a commit would fail it, and abort its transaction.
func (mb *member) mayCommit(epoch int32, list []offsets.Offset) bool {
	return epoch == mb.epoch || epoch < mb.epoch && !slices.ContainsFunc(list, func(o offsets.Offset) bool {
		h, held := mb.holding(partition{o.TopicID, o.Partition})
		return !held || h.since > epoch
	})
}

// AdmitFetch decides whether a client that names itself as a member may read the group's offsets.
func (g *Group) AdmitFetch(from classic.Identity) error {
	mb, err := g.members.find(from.MemberID, nil)
	switch {
	case err != nil || mb.epoch == from.Generation:
		return err
	case mb.classic != nil:
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}
