package api

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/semaphore"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/net/server"
)

// A reply in an old message format is built in memory.
const (
	// convertedReplyBytes bounds one such reply, but for a first message that is larger.
	convertedReplyBytes = 1 << 20
	// convertedTotalBytes bounds all of them together, where memory is plentiful.
	convertedTotalBytes = 64 << 20
	// convertedWriteTimeout is how long a client has to read one while others wait for the memory.
	convertedWriteTimeout = 5 * time.Second
)

// conversionBudget shares total bytes among the fetches that down-convert, in the order
// in which they ask.
type conversionBudget struct {
	total         int64
	room          *semaphore.Weighted
	used, waiters atomic.Int64
}

func (b *conversionBudget) acquire(ctx context.Context, bytes int64) error {
	if !b.room.TryAcquire(bytes) {
		b.waiters.Add(1)
		defer b.waiters.Add(-1)
		if err := b.room.Acquire(ctx, bytes); err != nil {
			return err
		}
	}
	b.used.Add(bytes)
	return nil
}

// evictIfSlow closes a connection that is still writing after convertedWriteTimeout, as long as
// others wait for the budget. It returns when writing ends.
func (b *conversionBudget) evictIfSlow(writing context.Context, conn *server.Conn) {
	for wait.Sleep(writing, convertedWriteTimeout) == nil {
		if b.waiters.Load() > 0 {
			conn.Close()
		}
	}
}

// reserveConversion waits, once for each request, for the memory to convert records of that size.
func (f *fetching) reserveConversion(stored int) error {
	if f.reserved > 0 {
		return nil
	}
	bytes := min(int64(max(f.maxBytes, stored)), f.conversions.total)
	if err := f.conversions.acquire(f.c.ctx, bytes); err != nil {
		return err
	}
	f.reserved = bytes
	return nil
}

func (f *fetching) releaseConversion() {
	if f.reserved > 0 {
		f.conversions.used.Add(-f.reserved)
		f.conversions.room.Release(f.reserved)
		f.reserved = 0
	}
}

// mayWaitWithConversion reports whether a long poll may keep what it has converted. Long polls
// may hold half of the budget. Past that, they are answered with what they have.
func (f *fetching) mayWaitWithConversion() bool {
	return f.reserved == 0 || f.conversions.used.Load() <= f.conversions.total/2
}

// forOldClient makes what was read fit a client from before zstd, or before batches.
func (f *fetching) forOldClient(it *fetchItem, room int) (err error) {
	settings := f.Config.Topic(it.topic)
	switch {
	case settings.CompressionType == "zstd":
		return kerr.UnsupportedCompressionType
	case f.req.Version > 3:
		return nil
	case !settings.MessageDownconversionEnable:
		return kerr.UnsupportedVersion
	}
	to := batch.Conversion{Magic: 1, From: it.want.FetchOffset, MaxBytes: room}
	if f.req.Version <= 1 {
		to.Magic = 0
	}
	// Old formats have no markers or empty batches. A client that got nothing for
	// a run of them would ask for the same offset for ever, so read on past it.
	for it.result.Records.Len() > 0 {
		if err := f.reserveConversion(it.result.Records.Len()); err != nil {
			return err
		}
		var next int64
		err = it.result.Records.View(func(stored []byte) (err error) {
			it.converted, next, err = f.Codec.DownConvert(make([]byte, 0, len(stored)), stored, to)
			return err
		})
		it.releaseRecords()
		if len(it.converted) > 0 {
			break
		}
		it.converted = nil
		if err != nil || !it.result.More || next <= to.From {
			break
		}
		to.From = next
		it.result, err = it.watched.Read(replica.ReadRequest{
			ReplicaID: -1, Offset: next, CurrentLeaderEpoch: -1, LastFetchedEpoch: -1, MaxBytes: room, MinOne: true,
		})
	}
	return err
}
