package consumer

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/coordinator"
	"github.com/zurau-mq/zurau/broker/group/classic"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/logstore/batch"
)

// docs/offsets.md has the formats, and what a coordinator without this protocol makes of them.
const (
	// KeyVersion begins the key of a member's record. It spells "ZU", far from Kafka's own kinds of key.
	KeyVersion    = 0x5a55
	memberVersion = 1

	// ownHeader marks a classic group's record as that of a group with this protocol.
	ownHeader  = "consumer_group"
	ownVersion = 1
)

// ownRecord returns the group's epoch and whether it has members, as a classic group's record.
//
// A coordinator without this protocol sees one stand-in member, whose session ends at once. It then keeps the offsets for
// their full retention, however old their commits are. And it replaces this record, which voids those of the members.
func (g *Group) ownRecord() replica.Record {
	roster := classic.Roster{ProtocolType: classic.ConsumerProtocol, Generation: g.targets.epoch, StateTime: g.stateTime}
	if g.occupied {
		roster.Protocol, roster.Leader = "range", "stand-in"
		roster.Members = []classic.Member{{ID: roster.Leader, Session: time.Millisecond, Rebalance: time.Millisecond}}
	}
	record := roster.Record(g.id)
	record.Headers = []batch.Header{{Key: []byte(ownHeader), Value: []byte{ownVersion}}}
	return record
}

// IsOwnRecord reports whether a classic group's record is that of a group with this protocol.
func IsOwnRecord(record *batch.Record) (bool, error) {
	for h := range record.Headers() {
		if string(h.Key) != ownHeader {
			continue
		}
		if !bytes.Equal(h.Value, []byte{ownVersion}) {
			return false, fmt.Errorf("the header %s has the unknown version %x", ownHeader, h.Value)
		}
		return true, nil
	}
	return false, nil
}

// RestoreOwn applies the group's own record. The zero Roster stands for one that is a classic group's, or a tombstone.
func (g *Group) RestoreOwn(r classic.Roster) {
	g.active, g.occupied, g.stateTime, g.epoch = r.Generation > 0, len(r.Members) > 0, r.StateTime, r.Generation
}

func (g *Group) memberKey(id string) []byte {
	return kbin.AppendCompactString(kbin.AppendCompactString(kbin.AppendInt16(nil, KeyVersion), g.id), id)
}

// ReadMemberKey decodes the key of a member's record.
func ReadMemberKey(key []byte) (group, memberID string, err error) {
	in := kbin.Reader{Src: key}
	in.Int16()
	group, memberID = in.CompactString(), in.CompactString()
	return group, memberID, in.Complete()
}

func (mb *member) encode() []byte {
	out := kbin.AppendCompactNullableString(kbin.AppendInt16(nil, memberVersion), mb.instanceID)
	for _, s := range []string{mb.clientID, mb.clientHost, mb.rack, mb.assignor, mb.patternSource()} {
		out = kbin.AppendCompactString(out, s)
	}
	for _, n := range []int32{int32(mb.rebalanceTimeout.Milliseconds()), mb.epoch, mb.confirmed} {
		out = kbin.AppendVarint(out, n)
	}
	out = kbin.AppendCompactArrayLen(out, len(mb.names))
	for _, name := range mb.names {
		out = kbin.AppendCompactString(out, name)
	}
	out = appendHoldings(appendHoldings(out, mb.assigned), mb.revoking)
	if out = kbin.AppendBool(out, mb.classic != nil); mb.classic != nil {
		out = kbin.AppendCompactArrayLen(kbin.AppendVarint(out, int32(mb.classic.session.Milliseconds())), len(mb.classic.protocols))
		for _, p := range mb.classic.protocols {
			out = kbin.AppendCompactBytes(kbin.AppendCompactString(out, p.Name), p.Metadata)
		}
	}
	return out
}

// appendHoldings writes each partition as its difference from the one before, which mostly takes three bytes.
func appendHoldings(out []byte, held []holding) []byte {
	out = kbin.AppendCompactArrayLen(out, len(held))
	var last holding
	for _, h := range held {
		if out = kbin.AppendBool(out, h.topic != last.topic); h.topic != last.topic {
			out = kbin.AppendUuid(out, h.topic)
		}
		out, last = kbin.AppendVarint(kbin.AppendVarint(out, h.index-last.index), h.since-last.since), h
	}
	return out
}

func readHoldings(in *kbin.Reader) (held []holding) {
	var h holding
	for range in.CompactArrayLen() {
		if in.Bool() {
			h.topic = in.Uuid()
		}
		h.index += in.Varint()
		h.since += in.Varint()
		held = append(held, h)
	}
	return held
}

// restoredMember is a member's last record.
type restoredMember struct {
	*member
	source string // of its pattern
	offset int64  // in the log
}

func (r *restoredMember) decode(data []byte) error {
	in := kbin.Reader{Src: data}
	in.Int16()
	r.instanceID = in.CompactNullableString()
	for _, s := range []*string{&r.clientID, &r.clientHost, &r.rack, &r.assignor, &r.source} {
		*s = in.CompactString()
	}
	r.rebalanceTimeout, r.epoch, r.confirmed = millis(in.Varint()), in.Varint(), in.Varint()
	for range in.CompactArrayLen() {
		r.names = append(r.names, in.CompactString())
	}
	r.assigned, r.revoking = readHoldings(&in), readHoldings(&in)
	if in.Bool() {
		r.classic = &classicOptions{session: millis(in.Varint())}
		for range in.CompactArrayLen() {
			r.classic.protocols = append(r.classic.protocols, kmsg.JoinGroupRequestProtocol{Name: in.CompactString(), Metadata: bytes.Clone(in.CompactBytes())})
		}
	}
	return in.Complete()
}

// RestoreMember applies a member's record, or its tombstone, that was read from the log.
func (g *Group) RestoreMember(id string, record *batch.Record) error {
	if record.Value == nil {
		delete(g.restored, id)
		return nil
	}
	r := restoredMember{member: &member{id: id}, offset: record.Offset}
	if err := coordinator.ReadValue(record.Value, memberVersion, r.decode); err != nil {
		return fmt.Errorf("the record of member %q of group %q: %w", id, g.id, err)
	}
	if g.restored == nil {
		g.restored = map[string]restoredMember{}
	}
	g.restored[id] = r
	return nil
}

// Start follows the replay of the log. It begins the members' sessions, and works out their targets again.
func (g *Group) Start(now time.Time) {
	g.now = now
	newestFirst := slices.SortedFunc(maps.Values(g.restored), func(a, b restoredMember) int {
		return cmp.Or(cmp.Compare(b.offset, a.offset), cmp.Compare(a.id, b.id))
	})
	g.restored = nil
	held := map[metadata.TopicID]bool{}
	for _, r := range newestFirst {
		if !g.occupied || r.instanceID != nil && g.members.byInstance[*r.instanceID] != nil {
			g.save(r.member) // which deletes a record that no longer counts
			continue
		}
		g.readmit(r)
		for _, h := range slices.Concat(r.assigned, r.revoking) {
			held[h.topic] = true
		}
	}
	g.targets.epoch = g.epoch
	if !g.occupied {
		return
	}
	g.setOccupied(g.Size() > 0)
	for _, mb := range g.members.list {
		// Until its rights are known, a member is taken to see the topics that the group was reading.
		mb.guessed, mb.maySee = true, func(topic string) bool { return held[g.settings.Cluster().TopicID(topic)] }
		g.resolve(mb)
		mb.target = partitionsOf(mb.assigned)
	}
	g.assign()
	for _, mb := range g.members.list {
		mb.complete = len(mb.revoking) == 0 && slices.Equal(mb.target, partitionsOf(mb.assigned))
	}
	if slices.ContainsFunc(g.members.list, func(mb *member) bool { return !mb.complete }) {
		g.raiseEpoch()
		g.assignIfDue()
	}
}

// readmit adds a restored member. The log may have ended within a round of writes, after a partition's
// new owner and before its old one. So a partition belongs to the newest record that has it.
func (g *Group) readmit(r restoredMember) {
	mb := r.member
	g.members.add(mb)
	g.reading.set(mb, mb.names)
	if shared := g.reading.patterns[r.source]; shared != nil {
		g.reading.setPattern(mb, shared.Pattern, g.settings.Cluster())
	} else if pattern, err := ParsePattern(r.source); err == nil {
		g.reading.setPattern(mb, pattern, g.settings.Cluster())
	}
	for _, list := range []*[]holding{&mb.assigned, &mb.revoking} {
		stored := *list
		*list = nil
		for _, h := range stored {
			if !g.take(mb, list, h) {
				g.save(mb)
			}
		}
	}
	g.epoch = max(g.epoch, mb.epoch)
	g.renewSession(mb)
	if len(mb.revoking) > 0 {
		g.expectAction(mb)
	}
}
