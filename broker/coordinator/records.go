package coordinator

import (
	"encoding/binary"
	"fmt"

	"github.com/zurau-mq/zurau/logstore/batch"
)

// EachRecord visits a batch's records, and adds the offset to an error.
func EachRecord(codec *batch.Codec, b batch.Batch, visit func(*batch.Record) error) error {
	for record, err := range codec.Records(b) {
		if err == nil {
			err = visit(record)
		}
		if err != nil {
			return fmt.Errorf("in the batch at offset %d: %w", b.BaseOffset(), err)
		}
	}
	return nil
}

// Version returns the number that starts an internal topic's keys and values, or -1.
func Version(data []byte) int16 {
	if len(data) < 2 {
		return -1
	}
	return int16(binary.BigEndian.Uint16(data))
}

// ReadValue decodes a record's value with read, unless its version is unknown.
// Such a record cannot be skipped: what it replaced would come back.
func ReadValue(data []byte, newest int16, read func([]byte) error) error {
	if version := Version(data); version < 0 || version > newest {
		return fmt.Errorf("the value has the unknown version %d", version)
	}
	return read(data)
}
