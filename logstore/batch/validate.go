package batch

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Validate checks one partition's records of a Produce request, and returns
// them as the one magic 2 batch to store, ready but for SetBaseOffset and
// SetLeaderEpoch. That is records itself, perhaps with a new max timestamp,
// unless the magic, the codec or the records' offsets have to change.
//
// Errors are of type *Error, with the code that Kafka gives.
func (c *Codec) Validate(records []byte, rules *Rules) (Batch, error) {
	first, set, err := checkSet(records, rules)
	if err != nil {
		return nil, err
	}
	j := job{codec: c, limit: c.maxProduced}
	defer j.end()
	var b Batch
	if first.old() {
		b, err = j.upConvert(first, set, rules)
	} else {
		b, err = j.validate(first, rules)
	}
	if err != nil {
		if errors.Is(err, errNoRoom) {
			err = Errorf(kerr.MessageTooLarge, "In the topic's format and codec, the record batch exceeds the maximum configured size of %d bytes.", rules.MaxBytes)
		}
		return nil, err
	}
	if rules.LogAppendTime {
		b[posAttributes+1] |= attrLogAppendTime
		b.putInt64(posMaxTimestamp, rules.Now)
		b.seal()
	}
	return b, nil
}

// checkSet checks framing, sizes and CRCs, in Kafka's order. It returns the
// first batch and all the whole ones: Kafka ignores a partial one at the end.
func checkSet(records []byte, rules *Rules) (first Batch, set []byte, err error) {
	rest := records
	for len(rest) > 0 {
		b, err := Next(rest)
		if errors.Is(err, ErrTruncated) {
			break
		} else if err != nil {
			return nil, nil, err
		}
		if rest = rest[len(b):]; first == nil {
			first = b
		}
	}
	if first == nil {
		return nil, nil, invalidf("Produce requests must have at least one whole record batch per partition.")
	}
	set = records[:len(records)-len(rest)]
	if err := rules.checkVersion(first, len(set) > len(first)); err != nil {
		return nil, nil, err
	}
	if len(set) == len(first) {
		return first, set, rules.checkEntry(first)
	}
	return first, set, checkSeveral(first, set, rules)
}

// checkSeveral checks a set of more than one entry.
func checkSeveral(first Batch, set []byte, rules *Rules) error {
	allowed := first.old()
	for b := range All(set) {
		if err := rules.checkEntry(b); err != nil {
			return err
		}
		allowed = allowed && b.Magic() == first.Magic() && b.Compression() == None
	}
	if !allowed {
		return invalidf("Only uncompressed messages, all of magic 0 or all of magic 1, may come several to a partition.")
	}
	return nil
}

func (j *job) validate(b Batch, rules *Rules) (Batch, error) {
	if err := rules.checkHeader(b); err != nil {
		return nil, err
	}
	plain, err := j.plain(b)
	if err != nil {
		return nil, err
	}
	s, err := scan(b, plain)
	if err == nil && rules.mayRefuse(b, s) {
		err = rules.checkRecords(b, plain)
	}
	if err != nil {
		return nil, err
	}
	to, level := rules.target(b)
	if s.misnumbered || b.LogAppendTime() {
		w := rebuilder(j.spare(), b)
		w.buf[posAttributes+1] &^= attrLogAppendTime
		if err := w.addAll(b, plain); err != nil {
			return nil, err
		}
		return j.pack(nil, w.unsealed(), w.buf[HeaderSize:], to, level, rules.MaxBytes)
	}
	if latest := max(s.maxTimestamp, NoTimestamp); latest != b.MaxTimestamp() {
		b.putInt64(posMaxTimestamp, latest)
		b.seal()
	}
	if to != b.Compression() {
		return j.pack(nil, b, plain, to, level, rules.MaxBytes)
	}
	return b, nil
}

// upConvert validates a set of magic 0 or 1, and makes one batch of it.
func (j *job) upConvert(first Batch, set []byte, rules *Rules) (Batch, error) {
	var w Builder
	for m := range All(set) {
		plain, err := j.plain(m) // if m is compressed, it is alone
		if err == nil {
			err = rules.checkRecords(m, plain)
		}
		if err != nil {
			return nil, err
		}
		if w.buf == nil {
			w = rebuilder(j.spare(), plainHeader())
		}
		if err := w.addAll(m, plain); err != nil {
			return nil, err
		}
	}
	to, level := rules.target(first)
	return j.pack(nil, w.unsealed(), w.buf[HeaderSize:], to, level, rules.MaxBytes)
}

// addAll appends the records of b at consecutive offsets.
func (w *Builder) addAll(b Batch, plain []byte) error {
	const maxOverhead = 32 // of a record, beyond its key, value and headers
	fits := true
	err := walk(b, plain, func(r *Record) bool {
		if fits = w.Len()+maxOverhead+len(r.Key)+len(r.Value)+len(r.headers) <= MaxDecompressed; fits {
			w.addNext(r)
		}
		return fits
	})
	if !fits {
		return errTooLargeDecompressed(MaxDecompressed)
	}
	return err
}
