package replica

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/broker/replica/isr"
	"github.com/zurau-mq/zurau/broker/traffic"
	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/net/wire"
)

// acksAll asks for every in-sync replica.
const acksAll = -1

// Write is one partition's part of a Produce request.
type Write struct {
	// Records are changed in place, and not kept.
	Records []byte
	Acks    int16
	Version int16 // of the request
	// Txn is for transactional records. It must have been announced, and verified if it is unconfirmed.
	Txn Txn
	// Held puts off the fsync and the waking of followers until Release, so that several writes share them.
	Held bool
}

// Appended tells where a write went.
type Appended struct {
	BaseOffset    int64
	LogAppendTime int64 // -1 unless the broker set the timestamps
	LogStart      int64 // set with an error too

	end        int64
	leadership uint64
}

// Append validates a client's records and writes them to the leader's log. For acks=all, Await the result.
func (p *Partition) Append(w Write) (Appended, error) {
	refused := Appended{BaseOffset: -1, LogAppendTime: -1, LogStart: p.log.Start()}
	now := time.Now()
	b, err := p.validate(w.Records, w.Version, false, now)
	if err != nil {
		if notLeading := p.leading(); notLeading != nil {
			err = notLeading
		}
		return refused, err
	}
	e := leaderWrite{Write: logstore.Write{Records: b, Origin: logstore.FromClient}, needsISR: w.Acks == acksAll, held: w.Held}
	if b.Transactional() {
		e.Terms = p.m.terms(&w.Txn)
	}
	stored, leadership, err := p.write(now, &e)
	if err != nil {
		return refused, err
	}
	a := Appended{BaseOffset: stored.First, LogAppendTime: -1, LogStart: refused.LogStart, end: stored.Last + 1, leadership: leadership}
	if stored.Duplicate || b.LogAppendTime() {
		a.LogAppendTime = stored.Timestamp
	}
	return a, nil
}

// LogStart is the log's first offset.
func (p *Partition) LogStart() int64 { return p.log.Start() }

func (p *Partition) leading() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.serving(-1, true)
}

func (p *Partition) validate(records []byte, version int16, internal bool, now time.Time) (batch.Batch, error) {
	t := p.m.config.Topic(p.id.Topic)
	rules := batch.Rules{
		Version: version, Internal: internal, Now: now.UnixMilli(),
		MaxBytes: int(t.MaxMessageBytes), Compacted: t.Compact, LogAppendTime: t.LogAppendTime,
		MaxBefore: t.MessageTimestampBeforeMax.Milliseconds(), MaxAfter: t.MessageTimestampAfterMax.Milliseconds(),
		Levels: batch.Levels{Gzip: int(t.CompressionGzipLevel), LZ4: int(t.CompressionLZ4Level), Zstd: int(t.CompressionZstdLevel)},
	}
	rules.Compression, rules.Recompress = batch.ParseCompression(t.CompressionType)
	return p.m.codec.Validate(records, &rules)
}

// leaderWrite is a validated batch on its way into the leader's log.
type leaderWrite struct {
	logstore.Write
	needsISR bool
	held     bool
	// coordinatorLog, if set, confines the write to that log's leader epoch.
	coordinatorLog *CoordinatorLog
	// await, if set, gives the waiter for the write. It joins the queue before any later write's.
	await func(cl *CoordinatorLog, baseOffset int64) pending
}

// write appends e.
func (p *Partition) write(now time.Time, e *leaderWrite) (stored logstore.Appended, leadership uint64, err error) {
	p.mu.Lock()
	err = p.turn.take(func() error { return p.writable(e) })
	leader, leadership := p.leader, p.leadership.Load()
	doubtful := leader != nil && leader.Doubtful()
	e.Epoch = p.assigned.LeaderEpoch
	p.mu.Unlock()
	if err != nil {
		return stored, leadership, err
	}

	stored, err = p.log.AppendAsLeader(e.Write)
	if err == nil {
		err = p.flushIfDue()
	}
	if err != nil {
		p.releaseTurn()
		if errors.Is(err, logstore.ErrDiskFull) {
			p.diskFull(now)
		}
		if doubtful && errors.Is(err, kerr.OutOfOrderSequenceNumber) {
			// The gap may be in this log. The producer would take the error for a loss of its records.
			err = kerr.NotLeaderForPartition
		}
		return stored, leadership, err
	}
	p.traffic.Add(traffic.BytesIn, int64(len(e.Records)))
	p.traffic.Add(traffic.MessagesIn, stored.Last-stored.First+1)

	var buf effectBuffer
	p.mu.Lock()
	p.turn.release()
	if p.leader != leader {
		p.mu.Unlock()
		return stored, leadership, kerr.NotLeaderForPartition
	}
	p.health.full = false
	if !e.needsISR {
		p.acknowledged = acknowledged{stored.Last + 1, now}
	}
	if e.await != nil {
		w := e.await(p.coordinatorLog, stored.First)
		w.end = stored.Last + 1
		p.commits.add(w, leader.HighWatermark())
	}
	effects := leader.Appended(now, p.log.End(), p.durable(), buf[:0])
	if e.held {
		effects = slices.DeleteFunc(effects, func(e isr.Effect) bool { return e.Kind == isr.WakeFollowers || e.Kind == isr.Sync })
		p.held = true
	}
	p.unlock(effects)
	return stored, leadership, nil
}

// Release starts the fsync and the replication of the writes that were held.
func (p *Partition) Release() {
	var buf effectBuffer
	effects := buf[:0]
	p.mu.Lock()
	if p.held && p.leader != nil {
		effects = append(effects, isr.Effect{Kind: isr.WakeFollowers})
		// A background flush may have made the writes durable already, but only a Sync tells the Leader so.
		if p.m.flushBeforeAck {
			effects = append(effects, isr.Effect{Kind: isr.Sync})
		}
	}
	p.held = false
	p.unlock(effects)
}

// writable reports why e may not be appended now. The caller holds mu.
func (p *Partition) writable(e *leaderWrite) error {
	if err := p.serving(-1, true); err != nil {
		return err
	}
	if p.health.stalled {
		return logstore.ErrStalled
	}
	if e.coordinatorLog != nil && e.coordinatorLog != p.coordinatorLog || p.leader.Resigning() {
		return kerr.NotLeaderForPartition
	}
	if e.needsISR && !p.leader.Writable() {
		return wire.Errorf(kerr.NotEnoughReplicas, "Partition %s has the in-sync replicas %v, and min.insync.replicas asks for %d.",
			p.id, p.leader.Assignment().ISR, p.leader.Rules().MinISR)
	}
	return nil
}
