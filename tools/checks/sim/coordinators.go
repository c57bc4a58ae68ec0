package sim

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/group"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/broker/txn"
	"github.com/zurau-mq/zurau/logstore/batch"
)

const (
	transactionalID = "x"
	// The consumers' group, the one whose offset the transactions commit, and the readers'.
	consumers, transacted, readers = 0, 1, 2
)

var groupIDs = [...]string{"consumers", "transacted", "readers"}

// coordinator is a coordinator in one leader epoch of its partition.
type coordinator interface{ close() }

func (r *partition) load(records []*record) {
	if r.index == offsets {
		sh := r.replayGroups(records)
		r.coordinator = sh
		for g := range groupIDs {
			sh.step(g, group.Start{})
		}
		return
	}
	replay := txn.NewReplay(time.Hour)
	for _, rec := range records {
		for _, e := range rec.entries {
			if err := replay.Record(e); err != nil {
				r.fail(checkTransactions, "%v", err)
			}
		}
	}
	sh := &txnCoordinator{partition: r, machine: replay.Transactions[transactionalID]}
	if sh.machine == nil {
		sh.machine = txn.NewMachine(transactionalID, time.Hour)
	}
	r.coordinator = sh
	sh.step(txn.Start{})
}

// coordinatorOf returns a process's coordinator, if it is loaded.
func coordinatorOf[S coordinator](p *process, index int) (sh S, ok bool) {
	if r := p.hosted[index]; r != nil {
		sh, ok = r.coordinator.(S)
	}
	return sh, ok
}

type groupCoordinator struct {
	*partition
	machines [len(groupIDs)]*group.Machine
	alarms   [len(groupIDs)]alarm
	closed   bool
}

func (r *partition) replayGroups(records []*record) *groupCoordinator {
	settings := &group.Settings{InitialRebalanceDelay: retryPause, MaxSize: 100, CommitTimeout: requestTimeout, OffsetsRetention: time.Hour, Consumer: readerSettings()}
	replay := group.NewReplay(settings, r.codec)
	for offset, rec := range records {
		b := rec.batch()
		b.SetBaseOffset(int64(offset) << 8) // room for each batch's records
		if err := replay.Batch(b); err != nil {
			r.fail(checkOffsets, "%v", err)
		}
	}
	sh := &groupCoordinator{partition: r}
	for g, id := range groupIDs {
		if sh.machines[g] = replay.Groups[id]; sh.machines[g] == nil {
			sh.machines[g] = group.NewMachine(id, settings)
		}
	}
	return sh
}

func (r *record) batch() batch.Batch {
	if r.marker() {
		return batch.NewMarker(r.producer.ID, r.producer.Epoch, batch.Marker{Commit: r.kind == commitMarker}, 0)
	}
	var b batch.Builder
	if r.kind == transactional {
		b = batch.NewBuilder(batch.Producer{ID: r.producer.ID, Epoch: r.producer.Epoch, Transactional: true})
	}
	for _, e := range r.entries {
		b.Add(0, e.Key, e.Value, e.Headers...)
	}
	return b.Finish()
}

func (sh *groupCoordinator) close() {
	for g := range groupIDs {
		sh.step(g, group.Stop{})
	}
	sh.closed = true
}

func (sh *groupCoordinator) step(g int, ev group.Event) {
	if sh.closed {
		return
	}
	for _, effect := range sh.machines[g].Step(sh.now(), ev, nil) {
		switch e := effect.(type) {
		case group.Answer:
			e()
		case *group.Write:
			rec := &record{entries: e.Entry.Records, number: -1}
			if commit, ok := ev.(group.Commit); ok {
				rec.number = commit.Offsets[0].Offset
			}
			if t := e.Entry.Txn; t != nil {
				rec.kind, rec.producer = transactional, txn.Producer{ID: t.ProducerID, Epoch: t.ProducerEpoch}
			}
			sh.write(rec, func(err error) { sh.step(g, group.Written{Write: e, Err: err}) })
		}
	}
	sh.alarms[g].set(sh.process, sh.machines[g].Deadline(), func() { sh.step(g, group.Tick{}) })
}

// position is a group's committed offset, or -1.
func (sh *groupCoordinator) position(g int) group.Fetched {
	return sh.machines[g].Fetch([]common.TopicPartition{nameOf(dataA)}, true)[0]
}

func commitOf(from group.Identity, offset int64, t *replica.Txn, reply func(error)) group.Commit {
	return group.Commit{From: from, Txn: t, Reply: reply, Offsets: []group.Offset{{TopicPartition: nameOf(dataA), Offset: offset, ExpireTime: -1}}}
}

type txnCoordinator struct {
	*partition
	machine *txn.Machine
	alarm   alarm
	closed  bool
}

func (sh *txnCoordinator) close() {
	sh.step(txn.Stop{})
	sh.closed = true
}

func (sh *txnCoordinator) step(ev txn.Event) {
	if sh.closed {
		return
	}
	for _, effect := range sh.machine.Step(sh.now(), ev, nil) {
		switch e := effect.(type) {
		case txn.Answer:
			e()
		case *txn.Write:
			sh.write(&record{entries: e.Entry.Records}, func(err error) { sh.step(txn.Written{Write: e, Err: err}) })
		case txn.Markers:
			sh.mark(e)
		}
	}
	sh.alarm.set(sh.process, sh.machine.Deadline(), func() { sh.step(txn.Tick{}) })
}

func (sh *txnCoordinator) mark(m txn.Markers) {
	marker := record{kind: abortMarker, producer: m.Producer, number: int64(sh.assigned.LeaderEpoch)}
	if m.Commit {
		marker.kind = commitMarker
	}
	if sh.trace != nil {
		sh.tracef("coordinator %d of epoch %d ends the transaction of %+v; commit: %v", sh.host.id, marker.number, m.Producer, m.Commit)
	}
	left, how := len(m.Partitions), inTime
	if m.Raised && !sh.classicOnly { // a timeout raises the epoch in either version
		how = lateOrRepeated
	}
	var send func(index int)
	send = func(index int) {
		call(sh.sim, sh.process, sh.leaders[index], how, requestTimeout,
			func(p *process, reply func(error)) { p.appendMarker(index, marker, m.Raised, reply) },
			func(err error, ok bool) {
				switch {
				case sh.closed || errors.Is(err, kerr.TransactionCoordinatorFenced):
				case !ok || err != nil:
					sh.after(retryPause, func() { send(index) })
				default:
					if left--; left == 0 {
						sh.step(txn.Marked{})
					}
				}
			})
	}
	for _, tp := range m.Partitions {
		send(indexOf(tp.Topic))
	}
}

// init takes a block of ids from the controller whenever the machine needs one id.
func (sh *txnCoordinator) init(reply func(txn.Granted), fresh *int64) {
	sh.step(txn.Init{Timeout: 2 * requestTimeout, FreshID: fresh, Reply: func(g txn.Granted) {
		if !errors.Is(g.Err, txn.ErrNeedsProducerID) {
			reply(g)
			return
		}
		sh.askController(sh.process, sh.controller, &kmsg.AllocateProducerIDsRequest{BrokerID: sh.host.id, BrokerEpoch: sh.epoch}, func(response kmsg.Response) {
			if resp, _ := response.(*kmsg.AllocateProducerIDsResponse); resp != nil && resp.ErrorCode == 0 {
				sh.checkBlock(resp.ProducerIDStart)
				sh.init(reply, &resp.ProducerIDStart)
			} else {
				reply(txn.Granted{Err: kerr.CoordinatorLoadInProgress})
			}
		})
	}})
}

func (p *process) appendMarker(index int, marker record, raised bool, reply func(error)) {
	r := p.hosted[index]
	if r == nil {
		reply(kerr.NotLeaderForPartition)
		return
	}
	before, _ := r.log.last(func(o *record) bool { return o.marker() && o.producer.ID == marker.producer.ID })
	if r.leader != nil && before != nil && before.number > marker.number {
		reply(kerr.TransactionCoordinatorFenced)
		return
	}
	last, _ := r.log.lastOf(marker.producer.ID)
	if last != nil && (last.producer.Epoch > marker.producer.Epoch || raised && !last.marker() && last.producer == marker.producer) {
		reply(kerr.InvalidProducerEpoch)
		return
	}
	r.write(&marker, func(err error) {
		if sh, ok := r.coordinator.(*groupCoordinator); ok && err == nil {
			sh.step(transacted, group.Marker{ProducerID: marker.producer.ID, Commit: marker.kind == commitMarker})
		}
		reply(err)
	})
}

// verified calls write if the coordinator says that the producer's transaction
// includes the partition, and nothing of that producer's came meanwhile. With adds the
// coordinator adds the partition, and only a later epoch must not have come.
func (p *process) verified(index int, producer txn.Producer, adds bool, reply func(error), write func(*partition)) {
	r := p.hosted[index]
	if r == nil || r.leader == nil {
		reply(kerr.NotLeaderForPartition)
		return
	}
	leader := r.leader
	guard, _ := r.log.lastOf(producer.ID)
	if guard != nil && guard.producer.Epoch > producer.Epoch {
		reply(kerr.InvalidProducerEpoch)
		return
	}
	call(p.sim, p, p.leaders[transactions], lateOrRepeated, requestTimeout, func(p *process, answer func(error)) {
		switch sh, ok := coordinatorOf[*txnCoordinator](p, transactions); {
		case !ok:
			answer(kerr.NotCoordinator)
		case adds:
			sh.step(txn.Add{Producer: producer, Partitions: []common.TopicPartition{nameOf(index)}, Reply: answer})
		default:
			answer(sh.machine.Verify(producer, nameOf(index)))
		}
	}, func(err error, ok bool) {
		now, _ := r.log.lastOf(producer.ID)
		ended := now != guard && (!adds || now == nil || now.producer.Epoch > producer.Epoch)
		if !ok || err != nil || ended || r.leader != leader {
			reply(kerr.InvalidTxnState)
		} else {
			write(r)
		}
	})
}
