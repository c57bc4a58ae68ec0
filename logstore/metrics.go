package logstore

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	fsync                         prometheus.Histogram
	journalFull, journalWrites    prometheus.Counter
	journalEntries, journalBytes  prometheus.Counter
	diskFull, setAside            prometheus.Counter
	compacted, scrubbed           prometheus.Counter
	compactionErrors, tornAtStart prometheus.Counter
	offlineDirs                   prometheus.Gauge
}

func newMetrics(s *Store) metrics {
	with := promauto.With(s.opts.Metrics)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string, read func() int64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	gauge("zurau_log_open_files", "Segment and index files held open.", s.files.Open)
	gauge("zurau_log_producer_ids", "Producer ids remembered, summed over logs.", s.producers.Count)
	gauge("zurau_log_stalled_directories", "Log directories whose disk does not answer.", func() int64 {
		_, stalled := s.DirCounts()
		return int64(stalled)
	})
	gauge("zurau_log_unreadable", "Logs that are offline because their files could not be read at the start.", s.countSkipped)
	gauge("zurau_log_damaged", "Logs that are marked as damaged.", func() (n int64) {
		for _, l := range s.Logs() {
			if l.Damaged() {
				n++
			}
		}
		return n
	})
	gauge("zurau_journal_used_bytes", "Bytes of the journals that wait for a checkpoint.", func() (n int64) {
		for _, d := range s.online() {
			if j := d.commits.journal; j != nil {
				used, _ := j.Usage()
				n += int64(used)
			}
		}
		return n
	})
	gauge("zurau_journal_size_bytes", "Bytes that the journals take on the disks.", func() (n int64) {
		for _, d := range s.online() {
			if j := d.commits.journal; j != nil {
				_, size := j.Usage()
				n += int64(size)
			}
		}
		return n
	})
	if s.opts.Metrics != nil {
		s.opts.Metrics.MustRegister(unchecked(s.collectBacklog), unchecked(s.collectSpace))
	}
	return metrics{
		journalWrites:  counter("zurau_journal_writes_total", "Durable writes to the journals."),
		journalEntries: counter("zurau_journal_entries_total", "Entries in those writes. Each stands for an fsync of one log."),
		journalBytes:   counter("zurau_journal_record_bytes_total", "Bytes of records in those writes."),
		journalFull:    counter("zurau_journal_full_total", "Writes that found no room in a journal, and whose logs were synced one by one."),
		fsync: with.NewHistogram(prometheus.HistogramOpts{
			Name: "zurau_log_fsync_seconds", Help: "Time to make a log's appends durable.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 3, 11),
		}),
		offlineDirs:      with.NewGauge(prometheus.GaugeOpts{Name: "zurau_log_offline_directories", Help: "Log directories that have failed."}),
		diskFull:         counter("zurau_log_disk_full_total", "Writes refused for lack of space."),
		setAside:         counter("zurau_log_set_aside_bytes_total", "Committed or damaged bytes that were cut from a log and kept in .aside files."),
		compacted:        counter("zurau_log_compacted_bytes_total", "Bytes that compaction has read."),
		scrubbed:         counter("zurau_log_scrubbed_bytes_total", "Bytes that the scrub has checked."),
		compactionErrors: counter("zurau_log_compaction_errors_total", "Compactions that failed."),
		tornAtStart:      counter("zurau_log_torn_total", "Logs whose tail was found torn at the start."),
	}
}

func (m *metrics) countJournalWrite(taken []journaling) {
	bytes := 0
	for _, t := range taken {
		bytes += t.pending.Size
	}
	m.journalWrites.Inc()
	m.journalEntries.Add(float64(len(taken)))
	m.journalBytes.Add(float64(bytes))
}

// unchecked is a collector that is not run when it is registered, since the store is not open by then.
type unchecked func(chan<- prometheus.Metric)

func (unchecked) Describe(chan<- *prometheus.Desc)       {}
func (u unchecked) Collect(out chan<- prometheus.Metric) { u(out) }

func constGauge(name, help string, value int64, labels prometheus.Labels) prometheus.Metric {
	return prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, float64(value))
}

func (s *Store) collectBacklog(out chan<- prometheus.Metric) {
	var backlog, percent int64
	for _, l := range s.Logs() {
		if !l.config.Load().Compact {
			continue
		}
		if state, ok := (cleanable{l}).State(); ok {
			all, dirty := state.Backlog()
			backlog, percent = backlog+dirty, max(percent, 100*dirty/max(all, 1))
		}
	}
	out <- constGauge("zurau_log_cleaner_backlog_bytes", "Bytes in closed segments of compacted logs that no compaction has seen yet.", backlog, nil)
	out <- constGauge("zurau_log_cleaner_dirty_percent", "The largest share that those bytes have of one log.", percent, nil)
}

// collectSpace leaves out a directory whose disk does not answer.
func (s *Store) collectSpace(out chan<- prometheus.Metric) {
	for _, d := range s.online() {
		if total, free := d.space(); total >= 0 {
			labels := prometheus.Labels{"directory": strings.ToValidUTF8(d.path, "\uFFFD")}
			out <- constGauge("zurau_log_directory_size_bytes", "The size of a log directory's volume.", total, labels)
			out <- constGauge("zurau_log_directory_free_bytes", "What is free of it.", free, labels)
		}
	}
}
