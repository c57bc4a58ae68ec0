package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/zurau-mq/zurau/net/server"
	"github.com/zurau-mq/zurau/net/wire"
)

type leaderHint struct{ id, epoch int32 }

// fetchReply encodes a Fetch response around its records, which stay in their
// files. kmsg would copy them.
type fetchReply struct {
	version int16
	buf     *wire.Buffer
	entries []replyEntry
	hints   leaderHints
	parts   []server.Part
}

type replyEntry struct {
	*fetchItem
	leader leaderHint
	// cut is where in the encoded bytes its records belong.
	cut int
}

func (r *fetchReply) flexible() bool { return r.version >= 12 }

func (r *fetchReply) begin(version int16, correlationID int32, throttle time.Duration, sessionID int32) {
	r.version, r.buf = version, wire.GetBuffer(0)
	b := wire.BeginResponse(r.buf.B, correlationID, r.flexible())
	if version >= 1 {
		b = kbin.AppendInt32(b, int32(throttle.Milliseconds()))
	}
	if version >= 7 {
		b = kbin.AppendInt32(kbin.AppendInt16(b, 0), sessionID)
	}
	r.buf.B = b
}

func (r *fetchReply) add(it *fetchItem, leader leaderHint) {
	r.entries = append(r.entries, replyEntry{fetchItem: it, leader: leader})
}

// topicRun returns how many of the entries belong to the first one's topic, in a row.
func topicRun(entries []replyEntry) int {
	n, first := 1, entries[0].key
	for n < len(entries) && entries[n].key.id == first.id && entries[n].key.name == first.name {
		n++
	}
	return n
}

// finish returns the whole frame, valid until release.
func (r *fetchReply) finish() []server.Part {
	topics := 0
	for rest := r.entries; len(rest) > 0; rest = rest[topicRun(rest):] {
		topics++
	}
	b := r.appendLength(r.buf.B, topics)
	for rest := r.entries; len(rest) > 0; {
		n := topicRun(rest)
		switch key := rest[0].key; {
		case r.version >= 13:
			b = kbin.AppendUuid(b, key.id)
		case r.flexible():
			b = kbin.AppendCompactString(b, key.name)
		default:
			b = kbin.AppendString(b, key.name)
		}
		b = r.appendLength(b, n)
		for i := range n {
			b = r.appendPartition(b, &rest[i])
		}
		b, rest = r.appendNoTags(b), rest[n:]
	}
	r.buf.B = r.appendHints(b)
	return r.split()
}

// split puts each entry's records between the encoded bytes.
func (r *fetchReply) split() []server.Part {
	b, start, records := r.buf.B, 0, 0
	for _, e := range r.entries {
		if e.size() == 0 {
			continue
		}
		part := server.Part{Bytes: e.converted}
		if e.converted == nil {
			part.Bytes = e.result.Records.Bytes()
			part.FD, part.Pos, part.InFile = e.result.Records.File()
		}
		r.parts = append(r.parts, server.Part{Bytes: b[start:e.cut]}, part)
		start, records = e.cut, records+e.size()
	}
	wire.EndFrame(b, records)
	r.parts = append(r.parts, server.Part{Bytes: b[start:]})
	return r.parts
}

func (r *fetchReply) appendPartition(b []byte, e *replyEntry) []byte {
	result := &e.result
	b = kbin.AppendInt32(b, e.key.partition)
	b = kbin.AppendInt16(b, wire.Code(e.err))
	b = kbin.AppendInt64(b, result.HighWatermark)
	if r.version >= 4 {
		b = kbin.AppendInt64(b, result.LastStable)
		if r.version >= 5 {
			b = kbin.AppendInt64(b, result.LogStart)
		}
		aborted := len(result.Aborted)
		if result.Aborted == nil {
			aborted = -1
		}
		b = r.appendLength(b, aborted)
		for _, a := range result.Aborted {
			b = r.appendNoTags(kbin.AppendInt64(kbin.AppendInt64(b, a.ProducerID), a.FirstOffset))
		}
	}
	if r.version >= 11 {
		b = kbin.AppendInt32(b, result.PreferredReplica)
	}
	b = r.appendLength(b, e.size())
	e.cut = len(b)
	if !r.flexible() {
		return b
	}
	// Each tag is its number, its size, its fields, and no tags of its own.
	count := len(b)
	b = append(b, 0)
	if d := result.Diverging; d.Epoch != -1 || d.End != -1 {
		b[count]++
		b = append(kbin.AppendInt64(kbin.AppendInt32(append(b, 0, 13), d.Epoch), d.End), 0)
	}
	if e.leader != (leaderHint{-1, -1}) {
		b[count]++
		b = append(kbin.AppendInt32(kbin.AppendInt32(append(b, 1, 9), e.leader.id), e.leader.epoch), 0)
	}
	return b
}

func (r *fetchReply) appendHints(b []byte) []byte {
	if len(r.hints) == 0 {
		return r.appendNoTags(b)
	}
	field := r.appendLength(nil, len(r.hints))
	for _, broker := range r.hints {
		field = kbin.AppendInt32(field, broker.ID)
		field = kbin.AppendCompactString(field, broker.Endpoints[0].Host)
		field = kbin.AppendInt32(field, broker.Endpoints[0].Port)
		field = append(kbin.AppendCompactNullableString(field, broker.Rack), 0)
	}
	return append(kbin.AppendUvarint(append(b, 1, 0), uint32(len(field))), field...)
}

// appendLength appends the length of an array or of bytes; -1 is null.
func (r *fetchReply) appendLength(b []byte, n int) []byte {
	if r.flexible() {
		return kbin.AppendUvarint(b, uint32(n+1))
	}
	return kbin.AppendInt32(b, int32(n))
}

func (r *fetchReply) appendNoTags(b []byte) []byte {
	if r.flexible() {
		return append(b, 0)
	}
	return b
}

func (r *fetchReply) release() {
	r.buf.Release()
	clear(r.entries)
	clear(r.parts)
	r.buf, r.entries, r.parts, r.hints = nil, r.entries[:0], r.parts[:0], nil
}
