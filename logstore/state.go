package logstore

import (
	"time"

	"github.com/zurau-mq/zurau/logstore/epochs"
	"github.com/zurau-mq/zurau/logstore/producers"
)

// This file has the log's leader epochs and producers. No call in it waits for the disk.

// AssignEpoch begins a leader epoch at the log's end, unless it is the latest already,
// and returns the offset at which it began. No append or truncation may be under way.
func (l *Log) AssignEpoch(epoch int32) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epochs.Assign(epoch, l.End())
	_, start := l.epochs.Latest()
	return start
}

// LatestEpoch is the last leader epoch that the log knows, or -1.
func (l *Log) LatestEpoch() int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	epoch, _ := l.epochs.Latest()
	return epoch
}

// EpochAt is the leader epoch that an offset belongs to, or -1.
func (l *Log) EpochAt(offset int64) int32 { return l.epochRange(min(offset, l.End())).Epoch }

func (l *Log) epochRange(offset int64) epochs.Range {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.At(offset)
}

// EndOfEpoch answers OffsetForLeaderEpoch, as epochs.Cache.EndOf describes.
func (l *Log) EndOfEpoch(epoch int32) (found int32, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.EndOf(epoch, l.End())
}

// Now returns the moment at which the next batch will be written.
func (l *Log) Now() producers.Moment { return producers.MomentOf(l.End()) }

// Producers lists the log's producers in the order of their ids.
func (l *Log) Producers() []producers.Producer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.List()
}

// HasTransactionIdleSince reports whether a transaction is open whose producer has written nothing since a time.
func (l *Log) HasTransactionIdleSince(t time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.HasTransactionIdleSince(t.UnixMilli())
}

// KnowsProducer reports whether the log checks the sequences of a producer in that epoch.
func (l *Log) KnowsProducer(id int64, epoch int16) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.Knows(id, epoch)
}

// BeginVerification is producers.State.BeginVerification for this log.
func (l *Log) BeginVerification(producerID int64, epoch int16, sequence int32) producers.Guard {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producers.BeginVerification(producerID, epoch, sequence, time.Now().UnixMilli())
}
