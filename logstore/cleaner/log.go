package cleaner

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/producers"
	"github.com/zurau-mq/zurau/logstore/segment"
)

// Log is a log as the cleaner sees it. Values that stand for the same log must be equal.
type Log interface {
	// State reports false unless the log is compacted and in service.
	State() (State, bool)
	// FirstTimestamp is that of the first batch of the segment that covers an offset.
	FirstTimestamp(offset int64) (int64, error)
	// Hold runs work while the log is neither moved nor deleted. It returns
	// ErrInterrupted if that is not possible, or the log has changed meanwhile.
	Hold(work func(Pass) error) error
}

// Pass is the use of a log during Hold.
type Pass interface {
	// Err returns ErrInterrupted once the pass is void.
	Err() error
	// Flush durably raises the log's recovery point to at least an offset.
	Flush(upTo int64) error
	// Read returns some batches of a range, with their CRCs checked.
	Read(offset, upTo int64) (segment.Slice, error)
	// Aborts returns the aborted transactions that overlap a range.
	Aborts(from, upTo int64) ([]batch.Abort, error)
	Producers() []producers.Producer
	// Replace puts the segment that fill writes in the place of some neighbouring ones.
	Replace(old []*segment.Segment, fill func(*segment.Cleaned) error) error
	// MarkClean says that the log is compacted below an offset.
	MarkClean(upTo int64) error
}

// ErrInterrupted ends a pass over a log that has been truncated, or is no longer to be compacted.
var ErrInterrupted = batch.Errorf(kerr.KafkaStorageError, "The log changed meanwhile.")

// State is a log and its settings at one moment.
type State struct {
	Segments segment.List
	// The log has been compacted below FirstDirty.
	Start, FirstDirty, LastStable int64
	// FullyReplicated says that no replica could miss a tombstone or marker that is dropped.
	FullyReplicated bool

	Limits                          segment.Limits
	DeleteRetention, MinLag, MaxLag time.Duration
	MinDirtyRatio                   float64
}

// Backlog gives the bytes that a compaction could work on, and those of them that it would see for the first time.
func (s State) Backlog() (all, dirty int64) {
	stable := s.Segments.Index(s.LastStable)
	first := min(s.Segments.Index(max(s.FirstDirty, s.Start)), stable)
	return s.Segments[:stable].Size(), s.Segments[first:stable].Size()
}
