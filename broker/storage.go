package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/logstore"
)

var errNoDirectory = errors.New("every log directory has failed")

func (s *Server) openStore(context.Context) (err error) {
	settings := s.config.Broker()
	s.store, err = logstore.Open(logstore.Options{
		FS: s.opts.FS, Dirs: settings.LogDirs, BrokerID: settings.BrokerID, ClusterID: s.clusterID,
		Log: s.log, Metrics: s.metrics, Codec: s.codec, Memory: s.opts.Memory,
		Config:         s.logConfig,
		Exempt:         s.orphans.Unknown,
		FlushBeforeAck: settings.LogFlushBeforeAck,
		OnDirFailure: func(dir string, logs []*logstore.Log) {
			<-s.assembled
			if online, _ := s.store.DirCounts(); online == 0 {
				s.fail(fmt.Errorf("%w, the last being %s", errNoDirectory, dir))
			}
			s.replicas.LogsFailed(logs)
		},
		OnStall: func() {
			select {
			case <-s.assembled:
				s.replicas.StallChanged()
			default: // no replica has a role yet
			}
		},
		OnMove: func(log *logstore.Log) {
			<-s.assembled
			s.replicas.LogMoved(log)
		},
		OnDamage: func(log *logstore.Log) {
			<-s.assembled
			s.replicas.LogDamaged(log)
		},

		CheckpointInterval: settings.ReplicaHighWatermarkCheckpointInterval,
		FlushInterval:      settings.LogFlushOffsetCheckpointInterval,
		RetentionInterval:  settings.LogRetentionCheckInterval,
		StallTimeout:       settings.ReplicaLagTimeMax,

		CleanerDisabled:     !settings.LogCleanerEnable,
		MaxProducers:        settings.MaxProducerIDs,
		MaxOpenFiles:        s.opts.divideDescriptors().logFiles,
		Tuning:              s.logTuning(settings),
		ScrubBytesPerSecond: cmp.Or(settings.LogScrubBytesPerSecond, -1),
	})
	if err != nil {
		return err
	}
	s.stops = append(s.stops, s.store.Close)
	s.config.OnChange(func(c config.Change) {
		if c.Topic == "" {
			s.store.Tune(s.logTuning(s.config.Broker()))
		}
		s.store.Reconfigure(c.Topic)
	})
	return nil
}

func (s *Server) logTuning(b *config.Broker) logstore.Tuning {
	return logstore.Tuning{
		ProducerExpiry:        b.ProducerIDExpiration,
		CleanerBackoff:        max(b.LogCleanerBackoff, time.Millisecond),
		CleanerBufferBytes:    s.opts.divideMemory(b).cleaner,
		CleanerBytesPerSecond: int64(min(b.LogCleanerIOMaxBytesPerSecond, math.MaxInt64/2)),
		MoveBytesPerSecond:    max(b.ReplicaAlterLogDirsIOMaxBytesPerSecond, 1),
		MoveBurst:             b.MoveBurst(),
	}
}

func (s *Server) logConfig(topic string) logstore.Config {
	t := s.config.Topic(topic)
	c := logstore.Config{
		SegmentBytes:       int64(t.SegmentBytes),
		SegmentAge:         t.Segment,
		SegmentJitter:      t.SegmentJitter,
		SegmentIndexBytes:  int64(t.SegmentIndexBytes),
		IndexIntervalBytes: int64(t.IndexIntervalBytes),
		FlushMessages:      t.FlushMessages,
		FlushAge:           t.Flush,
		Delete:             t.Delete,
		RetentionAge:       t.Retention,
		RetentionBytes:     t.RetentionBytes,
		Compact:            t.Compact,
		DeleteRetention:    t.DeleteRetention,
		MinCompactionLag:   t.MinCompactionLag,
		MaxCompactionLag:   t.MaxCompactionLag,
		MinCleanableRatio:  t.MinCleanableDirtyRatio,
	}
	if !s.orphans.Known() {
		return c.KeepingAll()
	}
	return c
}

// dataDirs names the log directories by their whole paths, for people.
func (s *Server) dataDirs() string {
	var paths []string
	for _, dir := range s.config.Broker().LogDirs {
		path, _ := filepath.Abs(dir)
		paths = append(paths, cmp.Or(path, dir))
	}
	return strings.Join(paths, ",")
}
