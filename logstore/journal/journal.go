package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/logstore/disk"
)

// ErrNoRoom is Commit's error when the journal is full, or has yet to grow. The write counts for
// nothing, and the caller syncs its logs directly. Any other error is the disk's, and is final.
var ErrNoRoom = errors.New("the journal has no room")

// Options are a journal's surroundings.
type Options struct {
	FS disk.FS
	// Dir is the log directory.
	Dir string
	// SyncLog makes all that the log's entries hold durable in its segments. It is called from
	// several goroutines, for logs that may have gone. It must not wait for a caller of Void.
	SyncLog func(common.TopicPartition) error
	// ChunkBytes and MaxBytes are multiples of 4 KiB. Only tests set them.
	ChunkBytes, MaxBytes int
}

const (
	defaultChunkBytes = 4 << 20
	// defaultMaxBytes weighs the two costs on a cloud volume of 125 MiB/s. A start after a crash
	// reads all of it, and may write it again. A smaller one needs more checkpoints.
	defaultMaxBytes = 128 << 20
)

// Journal is an open journal. It is safe for concurrent use.
type Journal struct {
	opts        Options
	id          journalID
	file        disk.File
	spareWrites sync.Pool
	// roomWanted wakes KeepRoom, and checkpointWanted wakes KeepCheckpointing.
	roomWanted, checkpointWanted wait.Signal
	// checkpointing admits one checkpoint at a time. It comes before the locks that SyncLog takes.
	checkpointing sync.Mutex
	// hurried counts the callers that wait for a checkpoint.
	hurried atomic.Int32
	// bytesPerSecond is the best rate at which a new chunk has been written.
	bytesPerSecond atomic.Int64

	mu       sync.Mutex
	finished sync.Cond // a write has finished
	chunks   chunks
	// Writes up to issued have begun, those up to confirmed have finished, and those up to
	// checkpointed are durably of no more use.
	issued, confirmed, checkpointed uint64
	// lost is the latest write that found no space. Until a checkpoint has passed it, a replay
	// would stop there, so no later write counts.
	lost    uint64
	failure error
	// diskIsFull says that the last attempt to grow found too little space.
	diskIsFull bool
	// logs has the logs with entries above checkpointed, and the last write of each.
	logs map[common.TopicPartition]uint64
}

// Create durably makes an empty journal in place of any other, which must not be needed.
func Create(opts Options) (*Journal, error) {
	opts.ChunkBytes, opts.MaxBytes = cmp.Or(opts.ChunkBytes, defaultChunkBytes), cmp.Or(opts.MaxBytes, defaultMaxBytes)
	j := &Journal{
		opts: opts, logs: map[common.TopicPartition]uint64{}, chunks: chunks{size: opts.ChunkBytes},
		roomWanted: wait.NewSignal(), checkpointWanted: wait.NewSignal(),
	}
	j.finished.L = &j.mu
	_, _ = rand.Read(j.id[:]) // it never fails
	path := filePath(opts.Dir)
	err := opts.FS.MkdirAll(filepath.Dir(path))
	if err == nil {
		j.file, err = opts.FS.Open(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC|disk.Direct)
	}
	if err != nil {
		return nil, err
	}
	if err = j.writeHead(0); err == nil {
		err = errors.Join(opts.FS.SyncDir(filepath.Dir(path)), opts.FS.SyncDir(opts.Dir))
	}
	if err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

// Remove durably deletes a directory's journal, if it has one.
func Remove(fsys disk.FS, dir string) error {
	folder := filepath.Dir(filePath(dir))
	if _, err := fsys.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := fsys.RemoveAll(folder); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}

// Close releases the file. No call may be running.
func (j *Journal) Close() error { return j.file.Close() }

// writeHead writes the copies one after the other, so that a power cut can tear only one.
func (j *Journal) writeHead(checkpoint uint64) error {
	block := aligned(blockBytes)
	head{j.id, checkpoint}.encode(block)
	for at := int64(0); at < headBytes; at += blockBytes {
		if err := j.writeDurably(block, at); err != nil {
			return err
		}
	}
	return nil
}

func (j *Journal) writeDurably(data []byte, at int64) error {
	if _, err := j.file.WriteAt(data, at); err != nil {
		return err
	}
	return j.file.Sync()
}

// Commit makes the write's entries durable, and takes the write back. Several may be in flight,
// and each returns once it and all earlier ones have finished. A log may be in only one of them.
func (j *Journal) Commit(w *Write) error {
	defer j.spareWrites.Put(w)
	if w.Empty() {
		return nil
	}
	blocks := w.buf[:padded(len(w.buf))]
	h, at, err := j.issue(w, len(blocks))
	if err != nil {
		return err
	}
	clear(blocks[len(w.buf):])
	h.seal(w.buf, j.id)
	return j.confirm(h.sequence, j.writeDurably(blocks, at))
}

// issue gives a write its sequence number and its place in the file.
func (j *Journal) issue(w *Write, size int) (h header, at int64, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.failure != nil {
		return h, 0, j.failure
	}
	if j.lost > j.checkpointed {
		return h, 0, ErrNoRoom
	}
	at, ok := j.chunks.allocate(size, j.issued+1)
	if j.needsChunk() {
		j.roomWanted.Raise()
	}
	if !ok {
		return h, 0, ErrNoRoom
	}
	j.issued++
	for _, log := range w.appended {
		j.logs[log] = j.issued
	}
	if j.issued == j.checkpointed+1 || j.checkpointIsUrgent() {
		j.checkpointWanted.Raise()
	}
	return header{sequence: j.issued, confirmed: j.confirmed}, at, nil
}

// confirm waits for the writes before this one, and returns whether this one counts.
func (j *Journal) confirm(sequence uint64, err error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.confirmed+1 < sequence {
		j.finished.Wait()
	}
	j.confirmed = sequence
	j.finished.Broadcast()
	if disk.IsFull(err) {
		j.lost = sequence
		j.checkpointWanted.Raise()
	} else {
		j.failure = cmp.Or(j.failure, err)
	}
	if j.failure == nil && j.lost > j.checkpointed {
		j.lost = sequence
		return ErrNoRoom
	}
	return j.failure
}

// Void durably cancels the logs' entries, so that no replay writes to their segments. The caller
// keeps them out of other writes meanwhile. Unless a log is being given up, its segments must have
// been synced. If the journal is full, Void makes a checkpoint instead.
func (j *Journal) Void(logs ...common.TopicPartition) error {
	for {
		w := j.NewWrite()
		var voided []common.TopicPartition
		j.mu.Lock()
		for ; len(logs) > 0 && w.Fits(0); logs = logs[1:] {
			if _, has := j.logs[logs[0]]; has {
				w.buf, voided = appendLogName(w.buf, voidEntry, logs[0]), append(voided, logs[0])
			}
		}
		j.mu.Unlock()
		err := j.Commit(w)
		if errors.Is(err, ErrNoRoom) {
			return j.Checkpoint()
		}
		if err != nil {
			return err
		}
		j.mu.Lock()
		for _, log := range voided {
			delete(j.logs, log)
		}
		j.mu.Unlock()
		if len(logs) == 0 {
			return nil
		}
	}
}

// Has reports whether a replay could write to the log.
func (j *Journal) Has(log common.TopicPartition) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	_, has := j.logs[log]
	return has
}

// Usage returns how many bytes wait for a checkpoint, and the size of the file.
func (j *Journal) Usage() (used, size int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.chunks.usedBytes(), j.chunks.count() * j.chunks.size
}

// BytesPerSecond is how fast the disk has been seen to write, or 0 before the journal has grown.
func (j *Journal) BytesPerSecond() int64 { return j.bytesPerSecond.Load() }

// needsChunk reports whether the file should grow. It keeps a reserve in proportion to its use,
// so a quiet broker's journal stays small. It needs mu.
func (j *Journal) needsChunk() bool {
	c := &j.chunks
	return len(c.free) < 1+len(c.used) && (c.count()+1)*c.size <= j.opts.MaxBytes
}

// KeepRoom grows the file whenever it needs to, until ctx ends or the disk fails.
func (j *Journal) KeepRoom(ctx context.Context) error {
	for j.roomWanted.Wait(ctx) {
		grown, err := j.Grow()
		switch {
		case err != nil:
			return err
		case grown:
			j.roomWanted.Raise()
		default:
			_ = wait.Sleep(ctx, 100*time.Millisecond) // on a full disk, every write asks again
		}
	}
	return nil
}

// Grow adds a chunk if one is needed and the disk can spare it. Calls must not overlap.
func (j *Journal) Grow() (grown bool, err error) {
	// A journal write that comes behind a piece of zeros waits for it, so the pieces are small.
	const pieceBytes = 256 << 10
	j.mu.Lock()
	needed, size := j.needsChunk(), j.chunks.count()*j.chunks.size
	j.mu.Unlock()
	if !needed {
		return false, nil
	}
	defer func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.diskIsFull = !grown; j.checkpointIsUrgent() {
			j.checkpointWanted.Raise()
		}
	}()
	// The journal leaves most of what is free to the logs.
	if space, err := j.opts.FS.Space(j.opts.Dir); err != nil || space.Free < 4*int64(size+j.opts.ChunkBytes) {
		return false, err
	}
	at, began := int64(headBytes+size), time.Now()
	zeros := aligned(min(pieceBytes, j.opts.ChunkBytes))
	for done := 0; done < j.opts.ChunkBytes && err == nil; done += len(zeros) {
		_, err = j.file.WriteAt(zeros, at+int64(done))
	}
	if disk.IsFull(err) {
		return false, nil
	}
	if err == nil {
		err = j.file.Sync()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.failure = cmp.Or(j.failure, err); j.failure != nil {
		return false, j.failure
	}
	j.chunks.free = append(j.chunks.free, at)
	rate := int64(j.opts.ChunkBytes) * int64(time.Second) / int64(max(time.Since(began), time.Microsecond))
	j.bytesPerSecond.Store(max(rate, j.BytesPerSecond()))
	return true, nil
}
