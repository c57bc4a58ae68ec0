package api

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/producers"
	"github.com/zurau-mq/zurau/net/server"
	"github.com/zurau-mq/zurau/net/wire"
)

// produceState is what a connection keeps between its Produce requests.
type produceState struct {
	reader          flexReader
	request         produceRequest
	topic           string // the last one named: most requests repeat it
	transactionalID string
	// deferred is closed once the last deferred request has been appended. Until then refused is theirs.
	deferred chan struct{}
	refused  refusedSequences
	// held are the partitions appended to since the connection last flushed. Their fsyncs and
	// their followers wait for the next flush, so that requests which arrive together share them.
	held []*replica.Partition
}

func (s *produceState) release() {
	for _, p := range s.held {
		p.Release()
	}
	clear(s.held)
	s.held = s.held[:0]
}

// producing is a Produce request whose batches have been appended, until it is answered.
type producing struct {
	records  *Records
	listener string
	writes   []write
	deadline time.Time
	reply    pending
	waiting  atomic.Int32

	response   kmsg.ProduceResponse
	partitions []kmsg.ProduceResponseTopicPartition
}

// write is one partition's batch, and its result.
type write struct {
	request   *producing
	tp        common.TopicPartition
	data      replica.Write // its records are valid until it is appended
	size      int           // of those records
	partition *replica.Partition
	appended  replica.Appended
	err       error
	// refusal is why the write may not join its transaction. Unlike err, it has yet to be noted on the connection.
	refusal error
}

// leadershipTimeout is how long a request waits for a LeaderAndIsr that the metadata shows to be
// on its way. A client that is refused would back off for longer than that usually takes.
const leadershipTimeout = 500 * time.Millisecond

var producings = sync.Pool{New: func() any { return new(producing) }}

var errInternalTopic = wire.Errorf(kerr.InvalidTopicException, "Cannot append to an internal topic")

// produce serves v0-12. v0-2 carry message formats 0 and 1; v3 adds the
// transactional id, v7 zstd, v8 errors by record and v10 the leader's address.
// v12 adds the partitions to the transaction.
func (r *Records) produce(c *call, rest []byte) error {
	req := &c.produce.request
	defer req.forget()
	if err := req.decode(&c.produce.reader, c.version, rest, int(r.Config.Broker().MaxPartitionsPerRequest)); err != nil {
		return err
	}
	if req.transactionalID != nil && c.hangUpIfMisinformed() {
		return nil
	}
	p := producings.Get().(*producing)
	p.records, p.listener = r, c.listener
	p.deadline = c.began.Add(time.Duration(req.timeoutMillis) * time.Millisecond)
	c.bill.Produced(c.size)
	p.authorize(c, req)
	if req.transactionalID != nil || c.produce.deferred != nil {
		if deferred := p.deferIfUnconfirmed(c, req.acks); deferred {
			return nil
		}
	}
	taken := 0
	for i := range p.writes {
		w := &p.writes[i]
		if w.err == nil {
			w.append(c)
		}
		if w.err == nil {
			taken++
		}
	}
	switch {
	case req.acks == 0:
		c.bill.ExemptTime()
		// Closing is the only way to tell such a producer to refresh its metadata.
		if taken < len(p.writes) {
			c.hangUp("a write with acks=0 failed")
		}
		p.count(c.replyTo())
		p.release()
	case req.acks == 1 || taken == 0:
		to := c.replyTo()
		p.count(to)
		err := c.send(to, p.respond(c.version))
		p.release()
		return err
	default:
		p.reply = c.later()
		p.await()
	}
	return nil
}

// authorize makes a write of each entry, and fails those that the client may not make.
func (p *producing) authorize(c *call, req *produceRequest) {
	state := &c.produce
	if state.transactionalID != string(req.transactionalID) {
		state.transactionalID = string(req.transactionalID)
	}
	mayTransact := !slices.ContainsFunc(req.entries, produceEntry.transactional) ||
		req.transactionalID != nil && c.mayTransaction(state.transactionalID)
	allowed := false
	for i, entry := range req.entries {
		if changed := state.topic != string(entry.topic); changed || i == 0 {
			if changed {
				state.topic = string(entry.topic)
			}
			allowed = c.mayTopic(state.topic)
		}
		w := write{
			request: p,
			size:    len(entry.records),
			tp:      common.TopicPartition{Topic: state.topic, Partition: entry.partition},
			data: replica.Write{
				Records: entry.records, Acks: req.acks, Version: c.version, Held: true,
			},
			appended: replica.Appended{BaseOffset: -1, LogAppendTime: -1, LogStart: -1},
		}
		if !mayTransact {
			w.err = kerr.TransactionalIDAuthorizationFailed
		} else if !allowed {
			w.err = kerr.TopicAuthorizationFailed
		}
		p.writes = append(p.writes, w)
	}
}

func (e produceEntry) transactional() bool {
	b, err := batch.Next(e.records)
	return err == nil && b.Transactional()
}

// append gives an authorized write to its partition, or sets w.err.
func (w *write) append(c *call) {
	defer w.noteFailure(c.conn, &c.produce.refused)
	if w.err = w.refusal; w.err != nil {
		return
	}
	w.atLeader(c, func() error {
		err := w.attempt(c.produce.refused)
		c.produce.held = append(c.produce.held, w.partition)
		return err
	})
}

// atLeader finds the write's partition and runs a step on it, again if this broker is about to lead it. It sets w.err.
func (w *write) atLeader(c *call, step func() error) {
	w.err = w.find()
	if w.err == nil {
		w.err = step()
	}
	if errors.Is(w.err, kerr.NotLeaderForPartition) {
		c.produce.release()
		waiting := c.bill.Clock()
		w.partition = w.request.records.Replicas.AwaitLead(c.ctx, w.tp, c.began.Add(leadershipTimeout))
		c.bill.Waited(waiting)
		if w.partition != nil {
			w.err = step()
		}
	}
}

// noteFailure does what a write that its partition has not taken means for its connection.
func (w *write) noteFailure(conn *server.Conn, refused *refusedSequences) {
	if w.err == nil {
		return
	}
	w.appended.BaseOffset, w.appended.LogAppendTime = -1, -1
	if full := refused.note(w.tp, w.data.Records, w.err); full || errors.Is(w.err, producers.ErrDelayed) {
		conn.Close()
	}
}

// find looks up the partition, or says why the write cannot go there.
func (w *write) find() (err error) {
	w.partition, err = w.request.records.Replicas.Partition(w.tp.Topic, w.tp.Partition)
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
	case w.data.Acks < -1 || w.data.Acks > 1:
		return kerr.InvalidRequiredAcks
	case metadata.IsInternal(w.tp.Topic):
		return errInternalTopic
	}
	return err
}

func (w *write) attempt(refused refusedSequences) (err error) {
	if err := refused.check(w.tp, w.partition, w.data.Records); err != nil {
		return err
	}
	w.appended, err = w.partition.Append(w.data)
	return err
}

// await answers once the replicas have each batch that was taken with acks=all.
func (p *producing) await() {
	p.waiting.Store(1) // for this loop, which still reads p
	for i := range p.writes {
		w := &p.writes[i]
		w.data.Records = nil
		if w.err == nil {
			p.waiting.Add(1)
			w.partition.Await(w.appended, p.deadline, w)
		}
	}
	p.done()
}

// Done implements replica.Waiter.
func (w *write) Done(err error) {
	w.err = err
	w.request.done()
}

func (p *producing) done() {
	if p.waiting.Add(-1) == 0 {
		p.count(p.reply.replyTo)
		p.reply.reply(p.respond(p.reply.version))
		p.release()
	}
}

func (p *producing) release() {
	clear(p.writes)
	p.writes, p.reply, p.records = p.writes[:0], pending{}, nil
	producings.Put(p)
}

func (p *producing) respond(version int16) *kmsg.ProduceResponse {
	resp := &p.response
	resp.Topics, resp.Brokers = resp.Topics[:0], nil
	p.partitions = slices.Grow(p.partitions[:0], len(p.writes))
	var hints leaderHints
	first := 0
	for i := range p.writes {
		w := &p.writes[i]
		p.partitions = append(p.partitions, w.respond(version, &hints))
		if i+1 == len(p.writes) || p.writes[i+1].tp.Topic != w.tp.Topic {
			resp.Topics = append(resp.Topics, kmsg.ProduceResponseTopic{Topic: w.tp.Topic, Partitions: p.partitions[first:]})
			first = i + 1
		}
	}
	for _, b := range hints {
		resp.Brokers = append(resp.Brokers, kmsg.ProduceResponseBroker{NodeID: b.ID, Host: b.Endpoints[0].Host, Port: b.Endpoints[0].Port, Rack: b.Rack})
	}
	return resp
}

func (w *write) respond(version int16, hints *leaderHints) kmsg.ProduceResponseTopicPartition {
	out := kmsg.NewProduceResponseTopicPartition()
	out.Partition, out.ErrorCode = w.tp.Partition, wire.Code(w.err)
	out.BaseOffset, out.LogAppendTime, out.LogStartOffset = w.appended.BaseOffset, w.appended.LogAppendTime, w.appended.LogStart
	if w.err == nil {
		return out
	}
	if _, bare := w.err.(*kerr.Error); !bare { //nolint:errorlint // only a wrapped code says more than the code
		out.ErrorMessage = wire.Message(w.err)
	}
	if invalid, ok := errors.AsType[*batch.Error](w.err); ok {
		for _, record := range invalid.Records {
			out.ErrorRecords = append(out.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: record.Index, ErrorMessage: &record.Message})
		}
	}
	switch {
	case out.ErrorCode == kerr.KafkaStorageError.Code && version <= 3: // such a client would not retry KAFKA_STORAGE_ERROR
		out.ErrorCode = kerr.NotLeaderForPartition.Code
	case out.ErrorCode == kerr.NotLeaderForPartition.Code && version >= 10:
		out.CurrentLeader.LeaderID, out.CurrentLeader.LeaderEpoch = hints.add(w.request.records, w.request.listener, w.tp)
	}
	return out
}
