package logstore

import (
	"cmp"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/segment"
)

// Options says how to open a Store. A zero interval or limit means its default.
type Options struct {
	FS        disk.FS // default: the real one
	Dirs      []string
	BrokerID  int32
	ClusterID string
	Log       *logrus.Entry
	Metrics   prometheus.Registerer
	Codec     *batch.Codec
	Memory    common.Memory
	// Config gives a topic's settings, when a log is opened and on Reconfigure.
	Config func(topic string) Config
	// Exempt, if set, tells Reconfigure which logs retention and compaction must leave alone.
	Exempt func(*Log) bool
	// FlushBeforeAck promises that no high watermark passes the durable end,
	// so that data missing below one is damage and not a lost cache.
	FlushBeforeAck bool
	// OnDirFailure is called once for a directory that goes offline, in a
	// goroutine of its own. The logs have left the Store, and refuse all I/O.
	OnDirFailure func(dir string, logs []*Log)
	// OnStall is called when a directory stalls, and when it answers again. It must not block.
	OnStall func()
	// OnMove is called in a goroutine of its own when a log has changed directories.
	OnMove func(*Log)
	// OnDamage is called in a goroutine of its own when a read or the scrub
	// has found a bad batch, and the log has been marked.
	OnDamage func(*Log)

	CheckpointInterval time.Duration // of high watermarks; default 5 s
	FlushInterval      time.Duration // of recovery points; default 1 min
	RetentionInterval  time.Duration // default 5 min
	StallTimeout       time.Duration // a longer disk call stalls its directory; default 30 s

	CleanerDisabled     bool
	ScrubBytesPerSecond int64 // per directory; default 4 MiB; negative: no scrub
	MaxOpenFiles        int   // default 256
	MaxProducers        int64 // over all logs; default 10,000,000

	Tuning

	// Tests make the journal small with these.
	journalChunkBytes, journalMaxBytes int
}

// Tuning is the options that Store.Tune can change. Zero means the default.
type Tuning struct {
	ProducerExpiry        time.Duration // default 1 day
	CleanerBackoff        time.Duration // default 15 s
	CleanerBufferBytes    int64         // the most for one compaction's keys; default 128 MiB
	CleanerBytesPerSecond int64         // default: no limit
	MoveBytesPerSecond    int64         // default: no limit
	MoveBurst             time.Duration // how much of that rate may be saved up
}

func (o Options) withDefaults() Options {
	if o.FS == nil {
		o.FS = disk.OS{}
	}
	if o.Log == nil {
		o.Log = logrus.NewEntry(logrus.New())
	}
	if o.Codec == nil {
		o.Codec = batch.NewCodec()
	}
	if o.Config == nil {
		o.Config = func(string) Config { return DefaultConfig() }
	}
	o.CheckpointInterval = cmp.Or(o.CheckpointInterval, 5*time.Second)
	o.FlushInterval = cmp.Or(o.FlushInterval, time.Minute)
	o.RetentionInterval = cmp.Or(o.RetentionInterval, 5*time.Minute)
	o.StallTimeout = cmp.Or(o.StallTimeout, 30*time.Second)
	o.ScrubBytesPerSecond = cmp.Or(o.ScrubBytesPerSecond, 4<<20)
	o.MaxOpenFiles = cmp.Or(o.MaxOpenFiles, 256)
	o.MaxProducers = cmp.Or(o.MaxProducers, 10_000_000)
	return o
}

// Config is one log's settings, named after Kafka's topic configs. Start from
// DefaultConfig.
type Config struct {
	SegmentBytes       int64
	SegmentAge         time.Duration
	SegmentJitter      time.Duration
	SegmentIndexBytes  int64
	IndexIntervalBytes int64
	FlushMessages      int64
	FlushAge           time.Duration

	Delete         bool
	RetentionAge   time.Duration // negative: for ever
	RetentionBytes int64         // negative: no limit

	Compact           bool
	DeleteRetention   time.Duration
	MinCompactionLag  time.Duration
	MaxCompactionLag  time.Duration
	MinCleanableRatio float64
}

func (c *Config) segmentLimits() segment.Limits {
	limits := segment.Limits{
		Bytes: c.SegmentBytes, IndexBytes: c.SegmentIndexBytes, IndexInterval: c.IndexIntervalBytes,
		Age: c.SegmentAge, Jitter: c.SegmentJitter,
	}
	if c.Compact && c.MaxCompactionLag > 0 {
		limits.Age = min(limits.Age, c.MaxCompactionLag) // the active segment is never compacted
	}
	return limits
}

// DefaultConfig returns Kafka's defaults.
func DefaultConfig() Config {
	const week = 7 * 24 * time.Hour
	return Config{
		SegmentBytes: 1 << 30, SegmentAge: week, SegmentIndexBytes: 10 << 20, IndexIntervalBytes: 4096,
		FlushMessages: math.MaxInt64, FlushAge: math.MaxInt64,
		Delete: true, RetentionAge: week, RetentionBytes: -1,
		DeleteRetention: 24 * time.Hour, MaxCompactionLag: math.MaxInt64, MinCleanableRatio: 0.5,
	}
}

// KeepingAll returns the settings with retention and compaction turned off.
func (c Config) KeepingAll() Config {
	c.RetentionAge, c.RetentionBytes, c.MinCompactionLag = -1, -1, math.MaxInt64
	return c
}
