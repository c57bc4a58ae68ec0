package logstore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zurau-mq/zurau/logstore/disk"
)

// Store is a broker's log directories.
type Store struct {
	opts    Options
	fs      disk.FS
	metrics metrics
	files   fileCache
	dirs    []*logDir
	clean   bool

	fenced       atomic.Bool
	producers    atomic.Int64
	guards       atomic.Uint64
	expiryDue    chan struct{}
	agesChanged  chan struct{}
	cleanerTuned chan struct{}
	tuning       atomic.Pointer[Tuning]
	anyMove      chan struct{}

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	closing sync.Once

	admin sync.Mutex

	mu      sync.RWMutex
	logs    map[string]map[int32]*Log // by topic and partition
	moves   map[ID]*move
	started bool
	// preferred is where logs that do not exist yet have been asked to go.
	preferred map[ID]*logDir
	// config is the last that was read; most logs can share it.
	config atomic.Pointer[Config]
}

// Open locks the directories, creating those that are missing, and loads their
// logs. What it does not understand it refuses by the file's name, before it
// changes anything. A directory that cannot be read stays offline.
func Open(opts Options) (*Store, error) {
	s, err := open(opts)
	if err != nil {
		return nil, err
	}
	s.start()
	return s, nil
}

// open is Open without the background work.
func open(opts Options) (*Store, error) {
	opts = opts.withDefaults()
	s := &Store{
		opts: opts, fs: opts.FS, files: fileCache{fs: opts.FS, limit: opts.MaxOpenFiles}, clean: true,
		logs: map[string]map[int32]*Log{}, moves: map[ID]*move{}, preferred: map[ID]*logDir{},
		expiryDue: make(chan struct{}, 1), agesChanged: make(chan struct{}, 1), anyMove: make(chan struct{}, 1),
		cleanerTuned: make(chan struct{}, 1),
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.metrics = newMetrics(s)
	s.Tune(opts.Tuning)
	for _, path := range opts.Dirs {
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		if s.dirAt(path) != nil {
			return nil, fmt.Errorf("log directory %s is named twice", path)
		}
		s.dirs = append(s.dirs, newLogDir(s, path))
	}
	owner := Identity{opts.BrokerID, opts.ClusterID}
	surveys, err := s.survey(&owner)
	if err == nil {
		err = s.load(surveys, owner)
	}
	if err != nil {
		for _, l := range s.Logs() {
			l.close(errClosed)
		}
		s.unlock()
		return nil, err
	}
	return s, nil
}

// survey locks and reads every directory. If it refuses one, it takes back the
// lock files that it made.
func (s *Store) survey(owner *Identity) (surveys map[*logDir]*dirSurvey, err error) {
	surveys = map[*logDir]*dirSurvey{}
	var all []*dirSurvey
	for _, d := range s.dirs {
		path := filepath.Join(d.path, lockFile)
		_, statErr := s.fs.Stat(path)
		d.lock, err = s.fs.Lock(path)
		if errors.Is(err, disk.ErrLocked) {
			return nil, fmt.Errorf("log directory %s is in use by another broker: %w", d.path, err)
		}
		if err == nil && errors.Is(statErr, os.ErrNotExist) {
			defer func() {
				if surveys == nil {
					_ = s.fs.Remove(path) // an empty lock file is harmless
				}
			}()
		}
		var survey *dirSurvey
		if err = missingIsFine(err); err == nil {
			survey, err = surveyDir(s.fs, d.path, owner)
		}
		switch {
		case isForeign(err):
			return nil, err
		case err != nil:
			_ = d.fail(err)
		default:
			surveys[d], all = survey, append(all, survey)
		}
	}
	if err := checkDistinct(all); err != nil {
		return nil, err
	}
	return surveys, nil
}

func (s *Store) load(surveys map[*logDir]*dirSurvey, owner Identity) error {
	each := func(step func(*logDir, *dirSurvey) error) {
		var wg sync.WaitGroup
		for _, d := range s.online() {
			wg.Go(func() {
				if err := step(d, surveys[d]); err != nil {
					_ = d.fail(err)
				}
			})
		}
		wg.Wait()
	}
	each(func(d *logDir, survey *dirSurvey) error {
		if survey.meta.directoryID == "" || d.lock == nil {
			if err := d.create(); err != nil {
				return err
			}
		}
		return d.claim(survey, owner)
	})
	resume := s.adoptFutures(surveys)
	s.findLost(surveys)
	for _, survey := range surveys {
		s.clean = s.clean && (survey.clean || survey.running == nil && len(survey.logs) == 0)
	}
	each((*logDir).load)
	each((*logDir).begin)
	if len(s.online()) == 0 {
		errs := []error{errors.New("no log directory can be used")}
		for _, d := range s.dirs {
			errs = append(errs, d.offline())
		}
		return errors.Join(errs...)
	}
	for id, d := range resume {
		_ = s.Move(id, d.path) // it fails only if a directory has
	}
	return nil
}

// findLost brings back, empty, each log that a checkpoint knows records of
// and no directory holds. Recovery then marks it as damaged. Kafka can leave
// such entries behind when it crashes, so those do not count.
func (s *Store) findLost(surveys map[*logDir]*dirSurvey) {
	if len(s.online()) < len(s.dirs) {
		return
	}
	present := map[ID]bool{}
	for _, survey := range surveys {
		for _, l := range survey.logs {
			present[l.id] = true
		}
	}
	for d, survey := range surveys {
		for id := range survey.offsets[recoveryPoints] {
			saved := survey.checkpointed(id)
			if present[id] || !id.valid() || !survey.clean && survey.running == nil || saved.highest() <= saved[logStarts] {
				continue
			}
			present[id] = true
			lost := &logSurvey{id: id, path: filepath.Join(d.path, id.String())}
			if err := errors.Join(s.fs.MkdirAll(lost.path), s.fs.SyncDir(d.path)); err != nil {
				_ = d.fail(err)
			}
			survey.logs = append(survey.logs, lost)
		}
	}
}

// Close flushes and closes every log. The next start needs no recovery, unless
// this one did and Fenced was never called.
func (s *Store) Close() (err error) {
	s.closing.Do(func() {
		s.stop()
		s.awaitWorkers()
		s.admin.Lock()
		defer s.admin.Unlock()
		errs := make([]error, len(s.dirs))
		var wg sync.WaitGroup
		for i, d := range s.online() {
			wg.Go(func() { errs[i] = d.shut(s.clean || s.fenced.Load()) })
		}
		wg.Wait()
		s.unlock()
		err = errors.Join(errs...)
	})
	return err
}

func (s *Store) unlock() {
	s.stop()
	for _, d := range s.dirs {
		if d.lock != nil {
			_ = d.lock.Close() // the lock ends either way
		}
	}
}

// CleanStart reports whether the last stop was clean in every directory that
// is online, so that no log can have lost a tail.
func (s *Store) CleanStart() bool { return s.clean }

// Logs lists the logs that are online, in no order.
func (s *Store) Logs() []*Log {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var logs []*Log
	for _, partitions := range s.logs {
		logs = slices.AppendSeq(logs, maps.Values(partitions))
	}
	return logs
}

// Log returns a partition's log, or nil.
func (s *Store) Log(topic string, partition int32) *Log {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.logs[topic][partition]
}

// Reconfigure reads the settings of a topic's logs again, or with "" those of all logs.
func (s *Store) Reconfigure(topic string) {
	s.admin.Lock()
	defer s.admin.Unlock()
	topics := []string{topic}
	if topic == "" {
		s.mu.RLock()
		topics = slices.Collect(maps.Keys(s.logs))
		s.mu.RUnlock()
	}
	for _, topic := range topics {
		cfg := s.configOf(topic)
		s.mu.RLock()
		for _, l := range s.logs[topic] {
			if l.config.Swap(cfg).FlushAge != cfg.FlushAge {
				nudge(s.agesChanged)
			}
		}
		s.mu.RUnlock()
	}
}

func (s *Store) configOf(topic string) *Config {
	cfg := s.opts.Config(topic)
	if last := s.config.Load(); last != nil && *last == cfg {
		return last
	}
	s.config.Store(&cfg)
	return &cfg
}

func (s *Store) online() []*logDir {
	return slices.DeleteFunc(slices.Clone(s.dirs), func(d *logDir) bool { return d.offline() != nil })
}

func (s *Store) dirAt(path string) *logDir {
	if i := slices.IndexFunc(s.dirs, func(d *logDir) bool { return d.path == path }); i >= 0 {
		return s.dirs[i]
	}
	return nil
}

// list enters a log into the store, unless its directory has failed.
func (s *Store) list(d *logDir, l *Log) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := d.offline(); err != nil {
		return err
	}
	if s.logs[l.id.Topic] == nil {
		s.logs[l.id.Topic] = map[int32]*Log{}
	}
	s.logs[l.id.Topic][l.id.Partition], d.logs[l.id] = l, l
	s.noteListing(d, l)
	return nil
}

// unlist needs mu.
func (s *Store) unlist(d *logDir, l *Log) {
	if delete(s.logs[l.id.Topic], l.id.Partition); len(s.logs[l.id.Topic]) == 0 {
		delete(s.logs, l.id.Topic)
	}
	delete(d.logs, l.id)
	s.noteListing(d, l)
}

// noteListing tells the background work that a log has come or gone. It needs mu.
func (s *Store) noteListing(d *logDir, l *Log) {
	d.sorted = nil
	d.touch()
	if l.syncsByAge() {
		nudge(s.agesChanged)
	}
}
