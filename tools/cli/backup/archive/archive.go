// Package archive is the format of a backup: a manifest, and for each partition a file of Kafka's
// record batches. Files only grow, and only the bytes that the manifest counts belong to the backup.
// So a crash leaves the last saved state, and a reader needs no lock. docs/backup.md has the format.
package archive

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/zurau-mq/zurau/logstore/disk"
)

const (
	version      = 1
	manifestName = "zurau-backup.json"
	lockName     = ".lock"
)

// An Archive is a backup's directory, with its manifest in memory.
type Archive struct {
	Topics []*Topic
	fs     disk.FS
	dir    string
}

// A Topic is what the manifest says of one topic.
type Topic struct {
	Name string `json:"name"`
	// Number names the topic's files. Names that differ only in case would clash on some file systems.
	Number    int    `json:"number"`
	ClusterID string `json:"cluster_id"`
	ID        string `json:"id"` // empty where the cluster gives topics none
	// AsOf is when the last run that finished the topic began. It is zero if none has.
	AsOf              time.Time `json:"as_of,omitzero"`
	ReplicationFactor int       `json:"replication_factor"`
	// Settings are the topic's own. Inherited are those of the brokers' defaults that decide what it keeps.
	Settings   map[string]string `json:"settings"`
	Inherited  map[string]string `json:"inherited"`
	Partitions []Partition       `json:"partitions"`
	Positions  []Position        `json:"positions"`
}

// A Partition describes one file. Its offsets are the source's.
type Partition struct {
	Bytes        int64  `json:"bytes"`
	CRC          uint32 `json:"crc32c"`
	LargestBatch int    `json:"largest_batch"`
	// Next is the offset up to which the source has been read.
	Next int64 `json:"next_offset"`
	// Last is the file's last record, by which a later run recognizes the source.
	Last *Mark `json:"last_record,omitempty"`
	// Missed counts the offsets that the source deleted before they were read.
	Missed int64 `json:"missed_offsets,omitempty"`
}

// A Mark is a record's offset and its Fingerprint.
type Mark struct {
	Offset      int64  `json:"offset"`
	Fingerprint uint32 `json:"fingerprint"`
}

// A Position is a group's committed offset.
type Position struct {
	Group     string `json:"group"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Metadata  string `json:"metadata,omitempty"`
}

type manifest struct {
	Version int             `json:"version"`
	CRC     uint32          `json:"crc32c"` // of Topics without its white space
	Topics  json.RawMessage `json:"topics"`
}

func checksum(crc uint32, data []byte) uint32 {
	return crc32.Update(crc, crc32.MakeTable(crc32.Castagnoli), data)
}

func damaged(path string, why error) error {
	return fmt.Errorf("The backup is damaged: %s: %w", path, why)
}

// Open reads a backup's manifest.
func Open(fsys disk.FS, dir string) (*Archive, error) {
	a, path := &Archive{fs: fsys, dir: dir}, filepath.Join(dir, manifestName)
	text, err := disk.ReadFile(fsys, path)
	if err != nil {
		return nil, fmt.Errorf("Cannot read a backup in %s: %w", dir, err)
	}
	var m manifest
	err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &m)
	if m.Version > version {
		return nil, fmt.Errorf("%s is a backup of version %d, and this Zurau reads up to version %d. Use a newer one.", dir, m.Version, version)
	}
	if err != nil {
		return nil, damaged(path, err)
	}
	var compact bytes.Buffer
	if json.Compact(&compact, m.Topics) != nil || m.Version < 1 || checksum(0, compact.Bytes()) != m.CRC {
		return nil, damaged(path, errors.New("its checksum is wrong"))
	}
	if err := json.Unmarshal(m.Topics, &a.Topics); err != nil {
		return nil, damaged(path, err)
	}
	return a, nil
}

// Extend opens the backup in dir for writing, or begins one if dir is empty. No other
// process can do so until the lock is closed.
func Extend(fsys disk.FS, dir string) (a *Archive, lock io.Closer, err error) {
	entries, err := fsys.ReadDir(dir)
	if err != nil {
		return nil, nil, err
	}
	isManifest := func(e fs.DirEntry) bool { return e.Name() == manifestName }
	isOther := func(e fs.DirEntry) bool {
		return !strings.HasPrefix(e.Name(), ".") && e.Name() != "lost+found" && e.Name() != manifestName+".tmp"
	}
	if !slices.ContainsFunc(entries, isManifest) && slices.ContainsFunc(entries, isOther) {
		return nil, nil, fmt.Errorf("%s has files but no %s, so it is no backup or a damaged one. Name an empty directory.", dir, manifestName)
	}
	if lock, err = fsys.Lock(filepath.Join(dir, lockName)); errors.Is(err, disk.ErrLocked) {
		return nil, nil, fmt.Errorf("Another backup is writing to %s.", dir)
	} else if err != nil {
		return nil, nil, err
	}
	if a, err = Open(fsys, dir); errors.Is(err, fs.ErrNotExist) {
		a = &Archive{Topics: []*Topic{}, fs: fsys, dir: dir}
		err = errors.Join(fsys.SyncDir(filepath.Join(dir, "..")), a.Save())
	} else if err == nil {
		// A killed run may not have synced its last manifest. The one before must not come back after files are cut.
		err = fsys.SyncDir(dir)
	}
	if err != nil {
		return nil, nil, errors.Join(err, lock.Close())
	}
	return a, lock, nil
}

// Add enters a topic, and gives it its Number.
func (a *Archive) Add(t *Topic) {
	a.Topics = append(a.Topics, t)
	t.Number = len(a.Topics)
}

// Save replaces the manifest durably. Each Partition in it must have come from Writer.Sync.
func (a *Archive) Save() error {
	topics, err := json.Marshal(a.Topics)
	if err != nil {
		return err
	}
	text, err := json.MarshalIndent(manifest{version, checksum(0, topics), topics}, "", " ")
	if err != nil {
		return err
	}
	if err := a.fs.SyncDir(a.dir); err != nil { // for the names of new files
		return err
	}
	return disk.Replace(a.fs, filepath.Join(a.dir, manifestName), append(text, '\n'))
}
