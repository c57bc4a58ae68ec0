package group

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumerProtocol is the protocol type whose members' metadata names topics.
const consumerProtocol = "consumer"

type member struct {
	id         string
	instanceID *string
	clientID   string
	clientHost string
	terms
	assignment []byte

	deadline   time.Time // of its session
	newcomer   bool      // has not finished its first join
	owesSync   bool
	connection uint64 // the newest that it has committed on
	committing int    // its commits that the log has yet to confirm
	joinReply  func(*kmsg.JoinGroupResponse)
	syncReply  func(*kmsg.SyncGroupResponse)
}

// terms are what a member states anew in each JoinGroup.
type terms struct {
	session   time.Duration
	rebalance time.Duration
	protocols []kmsg.JoinGroupRequestProtocol // by preference
}

func termsOf(req *kmsg.JoinGroupRequest) terms {
	t := terms{session: millis(req.SessionTimeoutMillis), rebalance: millis(req.RebalanceTimeoutMillis)}
	if req.Version == 0 {
		t.rebalance = t.session
	}
	seen := make(map[string]bool, len(req.Protocols))
	for _, p := range req.Protocols {
		if !seen[p.Name] {
			seen[p.Name] = true
			t.protocols = append(t.protocols, p)
		}
	}
	return t
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }

func (t terms) sameProtocols(other terms) bool {
	return slices.EqualFunc(t.protocols, other.protocols, func(a, b kmsg.JoinGroupRequestProtocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

func (t terms) metadata(protocol string) []byte {
	for _, p := range t.protocols {
		if p.Name == protocol {
			return p.Metadata
		}
	}
	return nil
}

// roster is a group's members. They keep the order in which they came, so that
// a machine's output does not depend on the order of a map.
type roster struct {
	list       []*member
	byID       map[string]*member
	byInstance map[string]*member
	support    map[string]int // members for each protocol
	leader     *member
	joined     int // members that wait for a JoinGroup reply
}

func (r *roster) add(mb *member) {
	if r.byID == nil {
		r.byID, r.byInstance, r.support = map[string]*member{}, map[string]*member{}, map[string]int{}
	}
	r.list = append(r.list, mb)
	r.byID[mb.id] = mb
	if mb.instanceID != nil {
		r.byInstance[*mb.instanceID] = mb
	}
	r.count(mb, 1)
	if r.leader == nil {
		r.leader = mb
	}
}

func (r *roster) remove(mb *member) {
	r.list = slices.DeleteFunc(r.list, func(other *member) bool { return other == mb })
	if len(r.list) == 0 {
		*r = roster{}
		return
	}
	delete(r.byID, mb.id)
	if mb.instanceID != nil {
		delete(r.byInstance, *mb.instanceID)
	}
	r.count(mb, -1)
	if r.leader == mb {
		r.leader = r.list[0]
	}
}

func (r *roster) rename(mb *member, id string) {
	delete(r.byID, mb.id)
	mb.id = id
	r.byID[id] = mb
}

func (r *roster) setTerms(mb *member, t terms) {
	r.count(mb, -1)
	mb.terms = t
	r.count(mb, 1)
}

func (r *roster) count(mb *member, delta int) {
	for _, p := range mb.protocols {
		if r.support[p.Name] += delta; r.support[p.Name] == 0 {
			delete(r.support, p.Name)
		}
	}
}

// find returns the member that a request comes from.
func (r *roster) find(id string, instanceID *string) (*member, error) {
	mb := r.byID[id]
	if instanceID != nil {
		if mb = r.byInstance[*instanceID]; mb != nil && mb.id != id {
			// An id that is given out during a rebalance is stored only at its end. If the group was
			// loaded from the log in between, its holder must join again: to be fenced would end it.
			if issuedAfter(id, mb.id) {
				return nil, kerr.UnknownMemberID
			}
			return nil, kerr.FencedInstanceID
		}
	}
	if mb == nil {
		return nil, kerr.UnknownMemberID
	}
	return mb, nil
}

// common reports whether every member supports p.
func (r *roster) common(p kmsg.JoinGroupRequestProtocol) bool {
	return r.support[p.Name] == len(r.list)
}

// vote returns the common protocol that most members prefer.
func (r *roster) vote() string {
	votes := map[string]int{}
	var best string
	for _, mb := range r.list {
		name := mb.protocols[slices.IndexFunc(mb.protocols, r.common)].Name
		if votes[name]++; votes[name] > votes[best] {
			best = name
		}
	}
	return best
}

func (r *roster) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, mb := range r.list {
		longest = max(longest, mb.rebalance)
	}
	return longest
}

// topics returns what consumers subscribe to, or nil if a subscription cannot
// be read. Every version of one starts with the version and the topics.
func (r *roster) topics(protocol string) map[string]bool {
	topics := map[string]bool{}
	for _, mb := range r.list {
		in := kbin.Reader{Src: mb.metadata(protocol)}
		in.Int16()
		for range in.ArrayLen() {
			topics[in.String()] = true
		}
		if !in.Ok() {
			return nil
		}
	}
	return topics
}
