package logstore

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/sync/errgroup"

	"github.com/zurau-mq/zurau/logstore/disk"
)

// Identity says whose log directories are. BrokerID is -1 and ClusterID is ""
// where that is not known.
type Identity struct {
	BrokerID  int32
	ClusterID string
}

// merge fills in what id lacks from other, and fails where they differ.
func (id *Identity) merge(other Identity) error {
	switch {
	case id.BrokerID >= 0 && other.BrokerID >= 0 && id.BrokerID != other.BrokerID:
		return fmt.Errorf("it belongs to broker %d, not to broker %d", other.BrokerID, id.BrokerID)
	case id.ClusterID != "" && other.ClusterID != "" && id.ClusterID != other.ClusterID:
		return fmt.Errorf("it belongs to cluster %s, not to cluster %s; check zookeeper.connect", other.ClusterID, id.ClusterID)
	}
	id.BrokerID = max(id.BrokerID, other.BrokerID)
	if id.ClusterID == "" {
		id.ClusterID = other.ClusterID
	}
	return nil
}

// meta is the content of meta.properties.
type meta struct {
	Identity
	directoryID string
}

func (m meta) encode() []byte {
	data := fmt.Appendf(nil, "version=0\nbroker.id=%d\ndirectory.id=%s\n", m.BrokerID, m.directoryID)
	if m.ClusterID != "" {
		data = fmt.Appendf(data, "cluster.id=%s\n", m.ClusterID)
	}
	return data
}

func parseMeta(data []byte) (meta, error) {
	loader := properties.Loader{Encoding: properties.ISO_8859_1, DisableExpansion: true}
	p, err := loader.LoadBytes(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if err != nil {
		return meta{}, err
	}
	get := func(key, fallback string) string { return strings.TrimSpace(p.GetString(key, fallback)) }
	switch version := get("version", "0"); version {
	case "0":
	case "1":
		return meta{}, errors.New("version 1 belongs to a KRaft node, and Zurau runs only on ZooKeeper")
	default:
		return meta{}, fmt.Errorf("version %q is unknown", version)
	}
	id, err := strconv.ParseInt(get("broker.id", "-1"), 10, 32)
	if err != nil {
		return meta{}, fmt.Errorf("broker.id: %w", err)
	}
	return meta{Identity{int32(id), get("cluster.id", "")}, get("directory.id", "")}, nil
}

func encodeTopicID(id string) []byte { return []byte("version: 0\ntopic_id: " + id) }

// parseTopicID reads partition.metadata.
func parseTopicID(data []byte) (string, error) {
	words := strings.Fields(strings.TrimPrefix(string(data), "\uFEFF"))
	if len(words) >= 2 && words[0] == "version:" {
		if version, err := strconv.ParseInt(words[1], 10, 64); err == nil && version != 0 {
			return "", unknownVersion(version)
		}
	}
	if len(words) != 4 || string(encodeTopicID(words[3])) != words[0]+" "+words[1]+"\n"+words[2]+" "+words[3] || !validTopicID(words[3]) {
		return "", errMalformed
	}
	return words[3], nil
}

func validTopicID(id string) bool {
	return len(id) == 22 && strings.Trim(id, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_") == ""
}

// running is the content of zurau-running, which is there while Zurau has the
// directory open, and after it has crashed.
type running struct {
	Version        int64 `json:"version"`
	FlushBeforeAck bool  `json:"flush_before_ack"`
}

const runningVersion = 1

func parseRunning(data []byte) (*running, error) {
	var r running
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, errMalformed
	}
	if r.Version != runningVersion {
		return nil, unknownVersion(r.Version)
	}
	return &r, nil
}

// foreignFile is the error for what the store does not understand, and so must not touch.
type foreignFile struct {
	path  string
	cause error
}

func (e *foreignFile) Error() string { return e.path + ": " + e.cause.Error() }
func (e *foreignFile) Unwrap() error { return e.cause }

func isForeign(err error) bool {
	_, foreign := errors.AsType[*foreignFile](err)
	return foreign
}

// readParsed parses a file, and reports false if it does not exist.
func readParsed[T any](fsys disk.FS, path string, parse func([]byte) (T, error)) (value T, found bool, err error) {
	data, err := disk.ReadFile(fsys, path)
	if err != nil {
		return value, false, missingIsFine(err)
	}
	if value, err = parse(data); err != nil {
		return value, false, &foreignFile{path, err}
	}
	return value, true, nil
}

// ReadIdentity reads whose the directories are, from those that can be read.
func ReadIdentity(fsys disk.FS, dirs []string) (Identity, error) {
	id := Identity{BrokerID: -1}
	for _, dir := range dirs {
		if _, err := readMeta(fsys, dir, &id); isForeign(err) {
			return id, err
		}
	}
	return id, nil
}

func readMeta(fsys disk.FS, dir string, id *Identity) (meta, error) {
	path := filepath.Join(dir, metaFile)
	m, found, err := readParsed(fsys, path, parseMeta)
	if found {
		if err := id.merge(m.Identity); err != nil {
			return m, &foreignFile{path, err}
		}
	}
	return m, err
}

// dirSurvey is what reading a log directory, and changing nothing, tells.
type dirSurvey struct {
	path     string
	meta     meta
	clean    bool
	running  *running
	offsets  [checkpointKinds]map[ID]int64 // nil for a file that is missing or malformed
	sums     [checkpointKinds][sha256.Size]byte
	logs     []*logSurvey
	futures  []*logSurvey
	trash    []string
	warnings []string
}

// logSurvey is the same for one log.
type logSurvey struct {
	id      ID
	path    string
	files   []fs.DirEntry
	topicID string
	epochs  epochs
	health  *health
}

func (s *dirSurvey) checkpointed(id ID) (c checkpointed) {
	for kind, offsets := range s.offsets {
		c[kind] = max(0, offsets[id])
	}
	return c
}

// tolerate turns the error of a malformed file, which can be rebuilt, into a warning.
func (s *dirSurvey) tolerate(err error) error {
	if errors.Is(err, errMalformed) {
		s.warnings = append(s.warnings, err.Error())
		return nil
	}
	return err
}

// surveyDir reads a directory, which need not exist, and merges its owner into id.
func surveyDir(fsys disk.FS, path string, id *Identity) (s *dirSurvey, err error) {
	s = &dirSurvey{path: path}
	if s.meta, err = readMeta(fsys, path, id); err != nil {
		return nil, err
	}
	for kind := range checkpointKinds {
		s.offsets[kind], _, err = readParsed(fsys, filepath.Join(path, kind.file()), func(data []byte) (map[ID]int64, error) {
			s.sums[kind] = sha256.Sum256(data)
			return parseOffsets(data)
		})
		if err = s.tolerate(err); err != nil {
			return nil, err
		}
	}
	s.running, _, err = readParsed(fsys, filepath.Join(path, runningFile), parseRunning)
	if err = s.tolerate(err); err != nil {
		return nil, err
	}
	entries, err := fsys.ReadDir(path)
	if err = missingIsFine(err); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if err := s.sort(fsys, entry); err != nil {
			return nil, err
		}
	}
	var g errgroup.Group
	g.SetLimit(ioWorkers)
	for _, l := range s.logs {
		g.Go(func() error { return l.read(fsys) })
	}
	for _, l := range s.futures {
		g.Go(func() error {
			if err := l.read(fsys); !errors.Is(err, errMalformed) {
				return err
			}
			return nil // a crash can tear any file of a copy in the making
		})
	}
	return s, g.Wait()
}

// sort files one entry of the directory under what it is.
func (s *dirSurvey) sort(fsys disk.FS, entry fs.DirEntry) error {
	name := entry.Name()
	path := filepath.Join(s.path, name)
	s.clean = s.clean || name == cleanStopFile
	isDir := entry.IsDir()
	if entry.Type()&fs.ModeSymlink != 0 {
		info, err := fsys.Stat(path)
		if err != nil {
			return err
		}
		isDir = info.IsDir()
	}
	switch id, tag, ok := parseDirName(name); {
	case !isDir || name == "lost+found" || tag == strayTag:
	case !ok:
		s.warnings = append(s.warnings, path+": this is no partition's directory; Zurau ignores it, and Kafka would not start")
	case id.Topic == "__cluster_metadata":
		return &foreignFile{path, errors.New("this is a KRaft metadata log, and Zurau runs only on ZooKeeper")}
	case tag == deleteTag:
		s.trash = append(s.trash, path)
	case tag == futureTag:
		s.futures = append(s.futures, &logSurvey{id: id, path: path})
	default:
		s.logs = append(s.logs, &logSurvey{id: id, path: path})
	}
	return nil
}

func (s *logSurvey) read(fsys disk.FS) (err error) {
	if s.files, err = fsys.ReadDir(s.path); err != nil {
		return missingIsFine(err) // a running broker may have deleted it
	}
	for _, file := range s.files {
		switch path := filepath.Join(s.path, file.Name()); file.Name() {
		case topicIDFile:
			// A crash while the log was being created can tear this file.
			if s.topicID, _, err = readParsed(fsys, path, parseTopicID); errors.Is(err, errMalformed) && s.empty() {
				err = nil
			}
		case epochFile:
			if s.epochs, _, err = readParsed(fsys, path, parseEpochs); errors.Is(err, errMalformed) {
				err = nil
			}
		case healthFile:
			s.health, _, err = readParsed(fsys, path, parseHealth)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// empty reports whether no segment has any bytes.
func (s *logSurvey) empty() bool {
	for _, file := range s.files {
		if strings.HasSuffix(file.Name(), logExt) {
			if info, err := file.Info(); err != nil || info.Size() > 0 {
				return false
			}
		}
	}
	return true
}

// checkDistinct refuses directories that hold the same log, or bear the same id.
func checkDistinct(surveys []*dirSurvey) error {
	logs, ids := map[ID]string{}, map[string]string{}
	for _, s := range surveys {
		if other, ok := ids[s.meta.directoryID]; ok && s.meta.directoryID != "" {
			return &foreignFile{filepath.Join(s.path, metaFile), fmt.Errorf("its directory.id is also that of %s", other)}
		}
		ids[s.meta.directoryID] = s.path
		for _, l := range s.logs {
			if other, ok := logs[l.id]; ok {
				return &foreignFile{l.path, fmt.Errorf("the same partition is in %s; remove the copy that is older", other)}
			}
			logs[l.id] = l.path
		}
	}
	return nil
}

// Check reads the directories as Open would, and returns the error that Open
// would refuse them with, or that makes one unreadable. It writes and locks
// nothing, so it is safe beside a running broker.
func Check(fsys disk.FS, dirs []string, want Identity) (warnings []string, err error) {
	var surveys []*dirSurvey
	for _, dir := range dirs {
		s, err := surveyDir(fsys, dir, &want)
		if err != nil {
			return warnings, err
		}
		surveys, warnings = append(surveys, s), append(warnings, s.warnings...)
	}
	return warnings, checkDistinct(surveys)
}
