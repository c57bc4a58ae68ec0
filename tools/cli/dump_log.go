package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/logstore"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
)

func dumpLogCommand() command {
	return command{
		name:     "dump-log",
		classic:  "kafka-dump-log.sh",
		classes:  []string{"kafka.tools.DumpLogSegments"},
		summary:  "Print segments, indexes and producer snapshots.",
		examples: []string{"kafka-dump-log.sh --files data/first-0/00000000000000000000.log --print-data-log"},
		flags: []cli.Flag{
			text("files", "the `FILES` to print, with commas between"),
			toggle("deep-iteration", "print each record too"),
			toggle("print-data-log", "print each record with its key and value"),
			toggle("skip-record-metadata", "print only keys and values of records"),
			toggle("offsets-decoder", "decode the records of __consumer_offsets"),
			toggle("transaction-log-decoder", "decode the records of __transaction_state"),
			optionalText("key-decoder-class", "decode keys with `CLASS`: StringDecoder, IntegerDecoder or LongDecoder"),
			optionalText("value-decoder-class", "decode values with `CLASS`"),
			number("max-bytes", "print only the batches in a segment's first `BYTES`"),
			number("max-message-size", "accepted for Kafka's sake; batches of any `BYTES` are read"),
			toggle("verify-index-only", "compare an index with its segment, and print only mismatches"),
			toggle("index-sanity-check", "check only an index's length and last entry"),
		},
		run: dumpLog,
	}
}

// A dump is one run of the command.
type dump struct {
	*call
	codec  *batch.Codec
	decode recordDecoder // nil if no contents are printed
	// complaints go to standard error at the end, as Kafka's do.
	complaints []string
}

func dumpLog(c *call) (err error) {
	d := dump{call: c, codec: batch.NewCodec()}
	if err := c.require("files"); err != nil {
		return err
	}
	if d.decode, err = chooseRecordDecoder(c); err != nil {
		return err
	}
	for _, path := range splitList(c.String("files")) {
		path = filepath.Clean(path)
		c.printf("Dumping %s\n", path)
		if failure := d.file(path); failure != nil {
			err = fmt.Errorf("%s: %w", path, failure)
			break
		}
	}
	for _, line := range d.complaints {
		c.notef("%s", line)
	}
	return err
}

func (d *dump) file(path string) error {
	ext := filepath.Ext(path)
	printer := map[string]func(string, int64, []byte) error{
		".log": d.segment, ".index": d.offsetIndex, ".timeindex": d.timeIndex, ".txnindex": d.txnIndex, ".snapshot": d.snapshot,
	}[ext]
	if printer == nil {
		d.notef("Ignoring unknown file %s", path)
		return nil
	}
	number, _, _ := strings.Cut(filepath.Base(path), ".")
	base, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return errors.New("its name does not begin with an offset")
	}
	return disk.WithMapping(disk.OS{}, path, func(data []byte) error { return printer(path, base, data) })
}

// complain adds a heading and its lines, if there are any.
func (d *dump) complain(heading, path string, lines []string) {
	if len(lines) > 0 {
		if whole, err := filepath.Abs(path); path != "" && err == nil {
			heading += whole
		}
		d.complaints = append(append(d.complaints, heading), lines...)
	}
}

func (d *dump) segment(path string, base int64, data []byte) error {
	d.printf("Log starting offset: %d\n", base)
	if d.IsSet("max-bytes") {
		data = data[:min(len(data), max(0, d.Int("max-bytes")))]
	}
	pos, last := 0, int64(-1)
	var jumps []string
	defer func() {
		slices.Reverse(jumps)
		d.complain("Non-consecutive offsets in ", path, jumps)
	}()
	for b := range batch.All(data) {
		d.printBatch(b, pos)
		pos += len(b)
		if err := d.stopped(); err != nil {
			return err
		}
		if d.decode == nil && !d.Bool("deep-iteration") {
			continue
		}
		for r, err := range d.codec.Records(b) {
			if err != nil {
				return err
			}
			if last >= 0 && r.Offset != last+1 {
				jumps = append(jumps, fmt.Sprintf("  %d is followed by %d", last, r.Offset))
			}
			last = r.Offset
			if err := d.printRecord(b, r); err != nil {
				return fmt.Errorf("the record at offset %d: %w", r.Offset, err)
			}
		}
	}
	if rest := len(data) - pos; rest > 0 && !d.IsSet("max-bytes") {
		d.printf("Found %d invalid bytes at the end of %s\n", rest, filepath.Base(path))
	}
	return nil
}

func timestampType(b batch.Batch) string {
	switch {
	case b.Magic() == 0:
		return "NoTimestampType"
	case b.LogAppendTime():
		return "LogAppendTime"
	}
	return "CreateTime"
}

func optionalLong(n int64, present bool) string {
	if !present {
		return "OptionalLong.empty"
	}
	return fmt.Sprintf("OptionalLong[%d]", n)
}

func (d *dump) printBatch(b batch.Batch, pos int) {
	if b.Magic() < 2 {
		d.printf("offset: %d", b.LastOffset())
	} else {
		d.printf("baseOffset: %d lastOffset: %d count: %d baseSequence: %d lastSequence: %d producerId: %d producerEpoch: %d ",
			b.BaseOffset(), b.LastOffset(), b.Count(), b.BaseSequence(), b.LastSequence(), b.ProducerID(), b.ProducerEpoch())
		d.printf("partitionLeaderEpoch: %d isTransactional: %t isControl: %t deleteHorizonMs: %s",
			b.LeaderEpoch(), b.Transactional(), b.Control(), optionalLong(b.DeleteHorizon()))
	}
	d.printf(" position: %d %s: %d size: %d magic: %d compresscodec: %s crc: %d isvalid: %t\n",
		pos, timestampType(b), b.MaxTimestamp(), len(b), b.Magic(), b.Compression(), b.CRC(), b.CheckCRC() == nil)
}

func nullableSize(field []byte) int {
	if field == nil {
		return -1
	}
	return len(field)
}

func (d *dump) printRecord(b batch.Batch, r *batch.Record) error {
	prefix := "| "
	if !d.Bool("skip-record-metadata") {
		d.printf("| offset: %d %s: %d keySize: %d valueSize: %d", r.Offset, timestampType(b), r.Timestamp, nullableSize(r.Key), nullableSize(r.Value))
		prefix = " "
		if b.Magic() == 2 {
			var keys []string
			for h := range r.Headers() {
				keys = append(keys, string(h.Key))
			}
			d.printf(" sequence: %d headerKeys: [%s]", b.SequenceAt(r.Offset), strings.Join(keys, ","))
		} else if b.Compression() == batch.None {
			d.printf(" isValid: %t crc: %d}", b.CheckCRC() == nil, b.CRC())
		}
		if m, err := b.Marker(); err == nil {
			d.printf(" endTxnMarker: %s coordinatorEpoch: %d", map[bool]string{true: "COMMIT", false: "ABORT"}[m.Commit], m.CoordinatorEpoch)
		}
	}
	if d.decode != nil && !b.Control() {
		key, value, err := d.decode(r)
		if err != nil {
			return err
		}
		if key != nil {
			d.printf("%skey: %s", prefix, key)
		}
		if value != nil {
			d.printf(" payload: %s", value)
		}
	}
	d.printf("\n")
	return nil
}

// written drops the zeros that follow the entries of a preallocated index.
func written(entries []logstore.IndexEntry, base int64) []logstore.IndexEntry {
	for i := 1; i < len(entries); i++ {
		if entries[i].Offset == base {
			return entries[:i]
		}
	}
	return entries
}

func (d *dump) sanityCheck(path string, sound bool) error {
	if !sound {
		return errors.New("the index is corrupt; delete it, and the broker rebuilds it at its next start")
	}
	d.printf("%s passed sanity check.\n", path)
	return nil
}

func sibling(path, ext string) string { return strings.TrimSuffix(path, filepath.Ext(path)) + ext }

// batchFrom returns the first batch from a position on that reaches an offset, or nil.
func batchFrom(segment []byte, pos, offset int64) batch.Batch {
	for b := range batch.All(segment[min(pos, int64(len(segment))):]) {
		if b.LastOffset() >= offset {
			return b
		}
	}
	return nil
}

func lastOffset(b batch.Batch) int64 {
	if b == nil {
		return -1
	}
	return b.LastOffset()
}

func (d *dump) offsetIndex(path string, base int64, data []byte) error {
	entries := logstore.ParseOffsetIndex(base, data)
	if len(entries) == 0 {
		d.printf("%s is empty.\n", path)
		return nil
	}
	if d.Bool("index-sanity-check") {
		return d.sanityCheck(path, len(data)%8 == 0 && entries[len(entries)-1].Offset-base <= math.MaxInt32)
	}
	return disk.WithMapping(disk.OS{}, sibling(path, ".log"), func(segment []byte) error {
		var mismatches []string
		for _, e := range written(entries, base) {
			if found := lastOffset(batchFrom(segment, e.Value, 0)); found != e.Offset {
				mismatches = append(mismatches, fmt.Sprintf("  Index offset: %d, log offset: %d", e.Offset, found))
			}
			if !d.Bool("verify-index-only") {
				d.printf("offset: %d position: %d\n", e.Offset, e.Value)
			}
		}
		slices.Reverse(mismatches)
		d.complain("Mismatches in :", path, mismatches)
		return nil
	})
}

func (d *dump) timeIndex(path string, base int64, data []byte) error {
	entries := logstore.ParseTimeIndex(base, data)
	if n := len(entries); d.Bool("index-sanity-check") {
		return d.sanityCheck(path, len(data)%12 == 0 && (n == 0 || entries[n-1].Value >= entries[0].Value && entries[n-1].Offset-base <= math.MaxInt32))
	}
	index, err := os.ReadFile(sibling(path, ".index"))
	if err != nil {
		return err
	}
	positions := append([]logstore.IndexEntry{{Offset: base - 1}}, written(logstore.ParseOffsetIndex(base, index), base)...)
	return disk.WithMapping(disk.OS{}, sibling(path, ".log"), func(segment []byte) error {
		var mismatches, disorder, missing []string
		previous := int64(batch.NoTimestamp)
		for _, e := range written(entries, base) {
			after, _ := slices.BinarySearchFunc(positions, e.Offset+1, func(p logstore.IndexEntry, offset int64) int { return cmp.Compare(p.Offset, offset) })
			b := batchFrom(segment, positions[max(0, after-1)].Value, e.Offset)
			switch {
			case lastOffset(b) != e.Offset:
				missing = append(missing, fmt.Sprintf("Indexed offset: %d, found log offset: %d", e.Offset, lastOffset(b)))
			case b.MaxTimestamp() != e.Value:
				mismatches = append(mismatches, fmt.Sprintf("  Index timestamp: %d, log timestamp: %d", e.Value, b.MaxTimestamp()))
			case previous >= e.Value:
				disorder = append(disorder, fmt.Sprintf("  Index timestamp: %d, Previously indexed timestamp: %d", e.Value, previous))
			}
			if previous = e.Value; !d.Bool("verify-index-only") {
				d.printf("timestamp: %d offset: %d\n", e.Value, e.Offset)
			}
		}
		d.complain("Found timestamp mismatch in :", path, mismatches)
		d.complain("Found out of order timestamp in :", path, disorder)
		d.complain("The following indexed offsets are not found in the log.", "", missing)
		return nil
	})
}

func (d *dump) txnIndex(_ string, _ int64, data []byte) error {
	for _, a := range logstore.ParseAborts(data) {
		d.printf("version: 0 producerId: %d firstOffset: %d lastOffset: %d lastStableOffset: %d\n", a.ProducerID, a.First, a.Last, a.LastStable)
	}
	return nil
}

func (d *dump) snapshot(_ string, _ int64, data []byte) error {
	entries, err := logstore.ParseSnapshot(data)
	for _, e := range entries {
		d.printf("producerId: %d producerEpoch: %d coordinatorEpoch: %d currentTxnFirstOffset: %s lastTimestamp: %d ",
			e.ID, e.Epoch, e.CoordinatorEpoch, optionalLong(e.TxnStart, e.TxnStart >= 0), e.LastTimestamp)
		if e.LastOffset >= 0 {
			first := e.LastSequence - e.OffsetDelta
			if first < 0 && e.LastSequence >= 0 {
				first &= math.MaxInt32
			}
			d.printf("firstSequence: %d lastSequence: %d lastOffset: %d offsetDelta: %d timestamp: %d",
				first, e.LastSequence, e.LastOffset, e.OffsetDelta, e.LastTimestamp)
		}
		d.printf("\n")
	}
	return err
}
