package cli

import (
	"math"

	"github.com/zurau-mq/zurau/logstore/batch"
)

// recordOverhead is more than the encoding adds to a line or to a header.
const recordOverhead = 32

// A lineRecord is the parts of one line.
type lineRecord struct {
	Timestamp  int64
	Key, Value []byte
	Headers    []batch.Header
}

// A shipment is a run of lines, as at most one batch for each partition.
type shipment struct {
	limits    *producerSettings
	producer  batch.Producer
	sequences map[int32]int32 // the next of each partition; shared by all shipments
	route     *route

	batches             []openBatch // by partition
	used                []int32
	bytes               int
	firstLine, lastLine int64
}

type openBatch struct {
	batch.Builder
	records int32
	buffer  []byte // what the last batch here was built in
}

func (s *shipment) empty() bool { return len(s.used) == 0 }

func (s *shipment) fits(partition int32, size int) bool {
	b := &s.batches[partition]
	return b.records == 0 && size < s.limits.batchBytes || b.Len()+size <= s.limits.batchBytes
}

func (s *shipment) full(partition int32) bool {
	return s.batches[partition].Len() >= s.limits.batchBytes || s.bytes >= s.limits.shipmentBytes
}

func (s *shipment) add(partition int32, record *lineRecord, line int64) {
	if s.empty() {
		s.firstLine = line
	}
	b := &s.batches[partition]
	if b.records == 0 {
		producer := s.producer
		if producer.ID != batch.NoProducer {
			producer.Sequence = s.sequences[partition]
		}
		b.Reset(b.buffer, producer)
		s.used = append(s.used, partition)
	}
	before := b.Len()
	b.Add(record.Timestamp, record.Key, record.Value, record.Headers...)
	b.records++
	s.bytes += b.Len() - before
	s.lastLine = line
}

// close uses up the shipment's sequence numbers, which wrap round to 0.
func (s *shipment) close() {
	for _, partition := range s.used {
		s.sequences[partition] = (s.sequences[partition] + s.batches[partition].records) & math.MaxInt32
	}
}

// seal returns the batches as they go on the wire, valid until reset.
func (s *shipment) seal(codec *batch.Codec) (map[int32][]byte, error) {
	sealed := make(map[int32][]byte, len(s.used))
	for _, partition := range s.used {
		b := &s.batches[partition]
		b.buffer = b.Finish()
		sealed[partition] = b.buffer
		if s.limits.compression != batch.None {
			var err error
			if sealed[partition], err = codec.Compress(nil, b.buffer, s.limits.compression); err != nil {
				return nil, err
			}
		}
	}
	return sealed, nil
}

// reset empties the shipment for lines that will go by r.
func (s *shipment) reset(r *route) {
	for _, partition := range s.used {
		b := &s.batches[partition]
		// Each partition may keep its share, or skewed keys would add up to gigabytes.
		if b.records = 0; cap(b.buffer) > 4*s.limits.shipmentBytes/len(s.batches) {
			b.buffer = nil
		}
	}
	s.batches = append(s.batches, make([]openBatch, max(0, len(r.leaders)-len(s.batches)))...)
	s.route, s.used, s.bytes = r, s.used[:0], 0
}
