package logstore

import (
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/logfile"
	"github.com/zurau-mq/zurau/logstore/producers"
)

func (r *rig) send(id int64, epoch int16, sequence int32) (Appended, error) {
	return r.log.AppendAsLeader(Write{Records: keyed(batch.Producer{ID: id, Epoch: epoch, Sequence: sequence}, "k", "1", "k", "2")})
}

func TestSequenceRules(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), nil)
	for _, step := range []struct {
		epoch    int16
		sequence int32
		want     error
	}{
		{1, math.MaxInt32 - 1, nil}, // an unknown producer starts anywhere
		{1, 1, kerr.OutOfOrderSequenceNumber},
		{1, 0, nil},
		{1, 1, kerr.OutOfOrderSequenceNumber},
		{0, 2, kerr.InvalidProducerEpoch},
		{2, 2, kerr.OutOfOrderSequenceNumber},
		{2, 0, nil},
	} {
		_, err := r.send(7, step.epoch, step.sequence)
		fails(t, err, step.want)
	}
	same(t, r.log.End(), 6)
}

func TestTheLastFiveRetriesAreKnownAfterAnything(t *testing.T) {
	for name, event := range map[string]func(*rig){
		"nothing":    func(*rig) {},
		"restart":    (*rig).restart,
		"power cut":  func(r *rig) { r.reboot(r.disk().PowerCut(0)) },
		"truncation": func(r *rig) { _, _ = r.send(7, 0, 60); r.flush(); ok(r.t, r.log.Truncate(60)) },
		"retention": func(r *rig) {
			r.cfg.RetentionBytes = 0
			r.Reconfigure(testID.Topic)
			ok(r.t, r.log.retain())
			r.reboot(r.disk().PowerCut(0))
			same(r.t, r.log.Size(), 0)
		},
		"damaged snapshot": func(r *rig) {
			r.flush()
			ok(r.t, r.disk().FlipBit(logfile.Path(r.log.path, 60, logfile.Snapshot), 200))
			r.restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, disk.NewCrashable(), small)
			for i := range int32(30) {
				_, err := r.send(7, 0, 2*i)
				ok(t, err)
			}
			r.commit()
			event(r)
			for offset := int64(50); offset <= 60; offset += 2 {
				a, err := r.send(7, 0, int32(offset))
				ok(t, err)
				same(t, a, Appended{offset, offset + 1, offset < 60, a.Timestamp})
			}
			_, err := r.send(7, 0, 48)
			fails(t, err, kerr.OutOfOrderSequenceNumber)
		})
	}
}

func TestLastStableOffsetAndAborts(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), small)
	r.fill(3)
	r.append(keyed(inTxn(1, 0), "k", "v"))
	r.append(keyed(inTxn(2, 0), "k", "v"))
	r.fill(30)
	same(t, r.log.LastStable(), 3)
	r.endTxn(1, false)
	same(t, r.log.LastStable(), 3) // until the marker is committed
	r.commit()
	r.restart()
	same(t, r.log.LastStable(), 4)
	r.fill(30)
	r.endTxn(2, false)
	r.flush()
	same(t, r.aborted(0, 3), nil)
	same(t, r.aborted(0, 4), []abortedTxn{{ProducerID: 1, First: 3, Last: 35}})
	same(t, r.aborted(0, 5), []abortedTxn{{ProducerID: 1, First: 3, Last: 35}, {ProducerID: 2, First: 4, Last: 66}})
	same(t, r.aborted(36, 40), []abortedTxn{{ProducerID: 2, First: 4, Last: 66}})

	ok(t, r.log.Truncate(66))
	same(t, r.aborted(36, 40), nil)
	r.endTxn(2, true)
	r.commit()
	r.reboot(r.disk().PowerCut(0))
	r.commit()
	same(t, r.aborted(0, 67), []abortedTxn{{ProducerID: 1, First: 3, Last: 35}})
	same(t, r.log.LastStable(), 67)
}

func TestTransactionalWritesAreGuarded(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), nil)
	write := func(p batch.Producer, guard producers.Guard) error {
		_, err := r.log.AppendAsLeader(Write{Records: keyed(p, "k", "v"), Terms: producers.Terms{Verify: true, Guard: guard}})
		return err
	}
	marker := func(coordinatorEpoch int32) error {
		b := batch.NewMarker(1, 0, batch.Marker{CoordinatorEpoch: coordinatorEpoch}, 1)
		_, err := r.log.AppendAsLeader(Write{Records: b, Origin: FromCoordinator})
		return err
	}
	fails(t, write(inTxn(1, 0), 0), kerr.InvalidTxnState)
	overtaken := r.log.BeginVerification(1, 0, 0)
	ok(t, marker(5))
	fails(t, write(inTxn(1, 0), overtaken), kerr.InvalidTxnState)
	fails(t, marker(4), kerr.TransactionCoordinatorFenced)

	guard := r.log.BeginVerification(1, 0, 0)
	fails(t, write(inTxn(1, 1), r.log.BeginVerification(1, 0, 1)), kerr.OutOfOrderSequenceNumber)
	ok(t, write(inTxn(1, 0), guard))
	same(t, r.log.BeginVerification(1, 0, 1), 0)
	ok(t, write(inTxn(1, 1), 0))
	fails(t, write(batch.Producer{ID: 1, Sequence: 2}, 0), kerr.InvalidTxnState)
}

func TestEachTransactionInAnEpochOfItsOwn(t *testing.T) {
	r := newRig(t, disk.NewCrashable(), nil)
	write := func(epoch int16, sequence int32, guard producers.Guard) error {
		b := keyed(batch.Producer{ID: 1, Epoch: epoch, Sequence: sequence, Transactional: true}, "k", "v")
		_, err := r.log.AppendAsLeader(Write{Records: b, Terms: producers.Terms{Verify: true, Guard: guard, Raised: true}})
		return err
	}
	marker := func(epoch int16) error {
		_, err := r.log.AppendAsLeader(Write{Records: batch.NewMarker(1, epoch, batch.Marker{}, 1), Origin: FromCoordinator, Terms: producers.Terms{Raised: true}})
		return err
	}
	ok(t, write(0, 0, r.log.BeginVerification(1, 0, 0)))
	// The next transaction's write waits for the marker, which leaves its guard alone.
	early := r.log.BeginVerification(1, 1, 0)
	fails(t, write(1, 0, 0), kerr.NotEnoughReplicas)
	ok(t, marker(1))
	ok(t, write(1, 0, early))

	fails(t, marker(1), kerr.InvalidProducerEpoch)
	fails(t, write(0, 0, r.log.BeginVerification(1, 0, 0)), kerr.InvalidProducerEpoch)
	ok(t, write(1, 1, 0)) // whatever sequence number the delayed write had

	ok(t, marker(2))
	overtaken := r.log.BeginVerification(1, 2, 0)
	ok(t, marker(2))
	fails(t, write(2, 0, overtaken), kerr.NotEnoughReplicas)
}

func TestProducerIDsAreBounded(t *testing.T) {
	r := unopenedRig(t, disk.NewCrashable(), nil)
	r.opts.MaxProducers = 2
	r.open()
	r.append(keyed(inTxn(1, 0), "k", "v"))
	_, err := r.send(2, 0, 0)
	ok(t, err)
	r.expireProducers(time.Now())
	_, err = r.send(3, 0, 0)
	fails(t, err, kerr.NotEnoughReplicas)
	_, err = r.send(2, 0, 2)
	ok(t, err)

	r.expireProducers(time.Now().Add(15 * time.Minute))
	_, err = r.send(3, 0, 0)
	ok(t, err)
	left := r.log.Producers()
	same(t, []int64{left[0].ID, left[1].ID}, []int64{1, 3})
}
