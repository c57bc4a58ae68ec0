// Package logdir reads a log directory and changes nothing. It knows the names and
// formats of the files that describe the directory and its logs: meta.properties, the
// offset checkpoints, partition.metadata, and Zurau's own marks.
package logdir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/logstore/disk"
	"github.com/zurau-mq/zurau/logstore/epochs"
	"github.com/zurau-mq/zurau/logstore/logfile"
)

// readers is how many logs of a directory are read at once.
const readers = 16

// Dir is what a log directory holds.
type Dir struct {
	Path        string
	Meta        Meta
	Clean       bool // the last stop was clean
	Running     *Running
	HasJournal  bool                                         // there is a journal, or Running says that there should be one
	Checkpoints [Checkpoints]map[common.TopicPartition]int64 // nil for a file that is missing or malformed
	Sums        [Checkpoints][sha256.Size]byte
	Logs        []*Log
	// Unreadable is the logs whose own files are at fault.
	Unreadable []*Log
	Futures    []*Log   // the copies that moves were making
	Trash      []string // the paths of deleted logs
	Warnings   []string
}

// Log is what one log's directory holds, but for the content of its numbered files.
type Log struct {
	ID      common.TopicPartition
	Path    string
	Files   []fs.DirEntry
	TopicID string
	Epochs  epochs.Cache
	Health  *Health
	Err     error // why it is unreadable
	// Journaled is the offset that the journal's entries reached, and Replayed the bases of the
	// segments that they were in. The replay sets both.
	Journaled int64
	Replayed  []int64
}

// Offsets returns what the checkpoints say of a log.
func (s *Dir) Offsets(id common.TopicPartition) (c Offsets) {
	for kind, offsets := range s.Checkpoints {
		c[kind] = max(0, offsets[id])
	}
	return c
}

// tolerate turns the error of a malformed file, which can be rebuilt, into a warning.
func (s *Dir) tolerate(err error) error {
	if errors.Is(err, logfile.ErrMalformed) {
		s.Warnings = append(s.Warnings, err.Error())
		return nil
	}
	return err
}

// Read reads a directory, which need not exist, and merges its owner into id.
func Read(fsys disk.FS, path string, id *Identity) (s *Dir, err error) {
	s = &Dir{Path: path}
	if s.Meta, err = readMeta(fsys, path, id); err != nil {
		return nil, err
	}
	for kind := range Checkpoints {
		s.Checkpoints[kind], _, err = readParsed(fsys, filepath.Join(path, kind.File()), func(data []byte) (map[common.TopicPartition]int64, error) {
			s.Sums[kind] = sha256.Sum256(data)
			return parseOffsets(data)
		})
		if err = s.tolerate(err); err != nil {
			return nil, err
		}
	}
	s.Running, _, err = readParsed(fsys, filepath.Join(path, RunningFile), parseOwn[Running])
	if err = s.tolerate(err); err != nil {
		return nil, err
	}
	entries, err := fsys.ReadDir(path)
	if err = disk.IgnoreMissing(err); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if err := s.classify(fsys, entry); err != nil {
			return nil, err
		}
	}
	if s.Running != nil && s.Running.HasJournal() {
		// Kafka cannot have run beside the journal's folder, but 2.8 marks even a refused start as a clean stop.
		s.Clean, s.HasJournal = s.Clean && !s.HasJournal, true
	}
	var g errgroup.Group
	g.SetLimit(readers)
	for _, l := range slices.Concat(s.Logs, s.Futures) {
		g.Go(func() error {
			if l.Err = l.read(fsys); !ConcernsOneLog(l.Err) {
				return l.Err
			}
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	// A future stays, whatever is wrong with it: a crash can tear any file of a copy in the making.
	s.Logs = slices.DeleteFunc(s.Logs, func(l *Log) bool {
		switch {
		case l.Err != nil:
			s.Unreadable = append(s.Unreadable, l)
		case s.isOtherFolder(l):
			s.ignore(l.Path)
		default:
			return false
		}
		return true
	})
	return s, nil
}

// isOtherFolder reports whether a folder only has a name like a partition's, such as backup-2024.
func (s *Dir) isOtherFolder(l *Log) bool {
	_, listed := s.Checkpoints[RecoveryPoints][l.ID]
	return !listed && len(l.Files) > 0 && !slices.ContainsFunc(l.Files, func(file fs.DirEntry) bool {
		_, _, numbered := logfile.ParseName(file.Name())
		return numbered || slices.Contains([]string{TopicIDFile, epochs.File, HealthFile}, strings.TrimSuffix(file.Name(), logfile.Temp))
	})
}

func (s *Dir) ignore(path string) {
	s.Warnings = append(s.Warnings, path+": this is no partition's directory; Zurau ignores it, and Kafka would not start")
}

// classify files one entry of the directory under what it is.
func (s *Dir) classify(fsys disk.FS, entry fs.DirEntry) error {
	name := entry.Name()
	path := filepath.Join(s.Path, name)
	s.Clean = s.Clean || name == CleanStopFile
	id, tag, ok := ParseName(name)
	isDir := entry.IsDir()
	if entry.Type()&fs.ModeSymlink != 0 {
		info, err := fsys.Stat(path)
		if err != nil && ok && tag == "" {
			s.Unreadable = append(s.Unreadable, &Log{ID: id, Path: path, Err: err})
		}
		isDir = err == nil && info.IsDir()
	}
	switch {
	case name == JournalFolder:
		s.HasJournal = true
	case !isDir || name == "lost+found" || tag == strayTag:
	case !ok:
		s.ignore(path)
	case id.Topic == "__cluster_metadata":
		return &foreignFile{path, errors.New("this is a KRaft metadata log, and Zurau runs only on ZooKeeper")}
	case tag == DeleteTag:
		s.Trash = append(s.Trash, path)
	case tag == FutureTag:
		s.Futures = append(s.Futures, &Log{ID: id, Path: path})
	default:
		s.Logs = append(s.Logs, &Log{ID: id, Path: path})
	}
	return nil
}

func (s *Log) read(fsys disk.FS) (err error) {
	if s.Files, err = fsys.ReadDir(s.Path); err != nil {
		return disk.IgnoreMissing(err) // a running broker may have deleted it
	}
	for _, file := range s.Files {
		switch path := filepath.Join(s.Path, file.Name()); file.Name() {
		case TopicIDFile:
			// A crash while the log was being created can tear this file.
			if s.TopicID, _, err = readParsed(fsys, path, parseTopicID); errors.Is(err, logfile.ErrMalformed) && s.empty() {
				err = nil
			}
		case epochs.File:
			if s.Epochs, _, err = readParsed(fsys, path, epochs.Parse); errors.Is(err, logfile.ErrMalformed) {
				err = nil
			}
		case HealthFile:
			s.Health, _, err = readParsed(fsys, path, parseOwn[Health])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// empty reports whether no segment has any bytes.
func (s *Log) empty() bool {
	for _, file := range s.Files {
		if strings.HasSuffix(file.Name(), logfile.Log) {
			if info, err := file.Info(); err != nil || info.Size() > 0 {
				return false
			}
		}
	}
	return true
}

// CheckDistinct refuses directories that hold the same log, or bear the same id.
func CheckDistinct(surveys []*Dir) error {
	logs, ids := map[common.TopicPartition]string{}, map[string]string{}
	for _, s := range surveys {
		if other, ok := ids[s.Meta.DirectoryID]; ok && s.Meta.DirectoryID != "" {
			return &foreignFile{filepath.Join(s.Path, MetaFile), fmt.Errorf("its directory.id is also that of %s", other)}
		}
		ids[s.Meta.DirectoryID] = s.Path
		for _, l := range s.Logs {
			if other, ok := logs[l.ID]; ok {
				return &foreignFile{l.Path, fmt.Errorf("the same partition is in %s; remove the copy that is older", other)}
			}
			logs[l.ID] = l.Path
		}
	}
	// The copy that can be read may be the older one.
	for _, s := range surveys {
		for _, l := range s.Unreadable {
			if other, ok := logs[l.ID]; ok {
				return &foreignFile{l.Path, fmt.Errorf("the same partition is in %s; remove the copy that is older", other)}
			}
		}
	}
	return nil
}

// Check reads the directories as Open would, and returns the error that Open
// would refuse them with, or that makes one unreadable. It writes and locks
// nothing, so it is safe beside a running broker.
func Check(fsys disk.FS, dirs []string, want Identity) (warnings []string, err error) {
	var surveys []*Dir
	for _, dir := range dirs {
		s, err := Read(fsys, dir, &want)
		if err != nil {
			return warnings, err
		}
		surveys, warnings = append(surveys, s), append(warnings, s.Warnings...)
		for _, l := range s.Unreadable {
			warnings = append(warnings, fmt.Sprintf("%v; the replica of %s would be offline", l.Err, l.ID))
		}
	}
	return warnings, CheckDistinct(surveys)
}

// ConcernsOneLog reports whether an error tells of a file's content, kind or owner, and not of the disk.
func ConcernsOneLog(err error) bool {
	return slices.ContainsFunc([]error{logfile.ErrMalformed, fs.ErrPermission, syscall.EISDIR, syscall.ENOTDIR, syscall.ELOOP},
		func(cause error) bool { return errors.Is(err, cause) })
}
