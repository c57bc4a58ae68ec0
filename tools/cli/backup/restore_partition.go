package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/tools/cli/backup/archive"
)

// sequences is the number of a producer's sequence numbers, after which they begin again.
const sequences = math.MaxInt32 + 1

// A partitionRestore brings one file to one partition.
//
// The nth record that is restored gets the offset base+n, and the sequence number n of a producer whose id
// follows from the topic and base. So every run is the same idempotent producer: the broker itself refuses
// what a killed or a simultaneous run would double, and any batch in the log shows what base was.
type partitionRestore struct {
	topic     *topicRestore
	partition int32
	target    offsetRange // before this run

	// survey finds the rest, and turns the positions' offsets from the source's into the target's.
	positions        []archive.Position
	base             int64
	records, present int64
	holds            contents
}

// producerID is from the upper half of the ids, which a cluster that counts up from 0 never gives out.
func (p *partitionRestore) producerID(base int64) int64 {
	hash := fnv.New64a()
	fmt.Fprintln(hash, p.topic.name, p.topic.live.id, base)
	return int64(hash.Sum64()>>3 | 1<<62)
}

func otherRecords(partition int32, offset int64) error {
	return fmt.Errorf("it has other records, as at offset %d of partition %d. Delete the topic, or give another name with --as.", offset, partition)
}

// each visits the records to restore, with the batch that each is from.
func (p *partitionRestore) each(ctx context.Context, codec *batch.Codec, read func(batch.Batch), visit func(*batch.Record, batch.Batch) error) error {
	run := p.topic.run
	return run.archive.Read(ctx, p.topic.kept, p.partition, func(b batch.Batch) error {
		read(b)
		for r, err := range codec.Records(b) {
			if err == nil && r.Timestamp <= run.until {
				err = visit(r, b)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// survey reads the whole file, and fails if it is damaged or if the partition has anything but its first records.
func (p *partitionRestore) survey(ctx context.Context, shown *progress) error {
	codec, now := batch.NewCodec(), time.Now().UnixMilli()
	p.base = p.target.end
	nextPresent, stop := iter.Pull2(p.presentRecords(ctx, codec))
	defer stop()
	present, err, more := nextPresent()
	if err != nil {
		return err
	}
	slices.SortFunc(p.positions, func(a, b archive.Position) int { return cmp.Compare(a.Offset, b.Offset) })
	unplaced := p.positions
	place := func(upTo int64) {
		for ; len(unplaced) > 0 && unplaced[0].Offset <= upTo; unplaced = unplaced[1:] {
			unplaced[0].Offset = p.base + p.records
		}
	}
	read := func(b batch.Batch) { shown.add(int64(len(b)), len(b)) }
	if err := p.each(ctx, codec, read, func(r *batch.Record, from batch.Batch) (err error) {
		place(r.Offset)
		if more && present.Offset == p.base+p.records {
			if present.Fingerprint != archive.Fingerprint(r) {
				return otherRecords(p.partition, present.Offset)
			}
			present, err, more = nextPresent()
		}
		p.records++
		if r.Timestamp >= 0 {
			p.holds.age, p.holds.lead = max(p.holds.age, now-r.Timestamp), max(p.holds.lead, r.Timestamp-now)
		}
		p.holds.largest = max(p.holds.largest, int64(min(batch.HeaderSize+recordSize(r), len(from))))
		p.holds.nullKey = p.holds.nullKey || r.Key == nil
		return err
	}); err != nil {
		return err
	}
	place(math.MaxInt64)
	p.holds.bytes, p.present = p.topic.kept.Partitions[p.partition].Bytes, p.target.end-p.base
	if p.present > p.records {
		return otherRecords(p.partition, p.base+p.records)
	}
	return nil
}

// presentRecords yields the records that the partition has, which must all be from a restore. It sets p.base first.
func (p *partitionRestore) presentRecords(ctx context.Context, codec *batch.Codec) iter.Seq2[archive.Mark, error] {
	return func(yield func(archive.Mark, error) bool) {
		var producer int64
		for from := p.target.start; from < p.target.end; {
			got, err := p.topic.live.fetch(ctx, p.partition, from, fetchBytes)
			if _, noBatch := batch.Next(got.RecordBatches); err == nil && noBatch != nil {
				if got.LogStartOffset > from {
					from = got.LogStartOffset
					continue
				}
				err = otherRecords(p.partition, from) // an open transaction
			}
			if err != nil {
				yield(archive.Mark{}, err)
				return
			}
			for b := range batch.All(got.RecordBatches) {
				if from >= p.target.end {
					return
				}
				if producer == 0 {
					p.base = b.BaseOffset() - int64(b.BaseSequence())
					for p.base >= sequences && p.producerID(p.base) != b.ProducerID() {
						p.base -= sequences
					}
					producer = p.producerID(p.base)
				}
				if b.ProducerID() != producer || b.Count() > 0 && (b.BaseOffset()-p.base)%sequences != int64(b.BaseSequence()) {
					yield(archive.Mark{}, otherRecords(p.partition, from))
					return
				}
				for r, err := range codec.Records(b) {
					if err != nil {
						yield(archive.Mark{}, err)
						return
					}
					if !yield(archive.Mark{Offset: r.Offset, Fingerprint: archive.Fingerprint(r)}, nil) {
						return
					}
				}
				from = b.NextOffset()
			}
		}
	}
}

// recordSize is at least what a record takes in a batch.
func recordSize(r *batch.Record) int {
	const recordOverhead, headerOverhead = 36, 10
	size := recordOverhead + len(r.Key) + len(r.Value)
	for h := range r.Headers() {
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	return size
}

// write sends the records that the partition lacks, in full batches of the codec that they had.
func (p *partitionRestore) write(ctx context.Context, shown *progress) error {
	if p.present == p.records {
		return nil
	}
	out := &sender{partitionRestore: p, codec: batch.NewCodec(), shown: shown, sent: p.present}
	out.begin(nil)
	var headers []batch.Header
	skip := p.present
	err := p.each(ctx, out.codec, func(batch.Batch) {}, func(r *batch.Record, from batch.Batch) error {
		if skip > 0 {
			skip--
			return nil
		}
		if out.builder.Len()+recordSize(r) > p.topic.batchBytes {
			if err := out.flush(ctx); err != nil {
				return err
			}
		}
		headers = slices.AppendSeq(headers[:0], r.Headers())
		out.builder.Add(r.Timestamp, r.Key, r.Value, headers...)
		out.count++
		out.compression = cmp.Or(out.compression, from.Compression())
		return nil
	})
	if err == nil {
		err = out.flush(ctx)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("partition %d: %w", p.partition, err)
	}
	return err
}

// A sender fills a partition's batches, and has one in flight at a time.
type sender struct {
	*partitionRestore
	codec       *batch.Codec
	shown       *progress
	builder     batch.Builder
	compression batch.Compression
	packed      batch.Batch
	sent, count int64 // the records before the builder's, and in it
}

func (s *sender) begin(buf []byte) {
	s.builder.Reset(buf, batch.Producer{ID: s.producerID(s.base), Sequence: int32(s.sent % sequences)})
	s.count, s.compression = 0, batch.None
}

func (s *sender) flush(ctx context.Context) (err error) {
	if s.count == 0 {
		return nil
	}
	plain := s.builder.Finish()
	b := plain
	if s.compression != batch.None {
		if s.packed, err = s.codec.Compress(s.packed, plain, s.compression); err != nil {
			return err
		}
		b = s.packed
	}
	if err := s.topic.live.produce(ctx, s.partition, b, s.base+s.sent); err != nil {
		return err
	}
	s.shown.add(s.count, len(b))
	s.sent += s.count
	s.begin(plain)
	return nil
}
