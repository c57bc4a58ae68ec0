package archive

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/zurau-mq/zurau/logstore/batch"
	"github.com/zurau-mq/zurau/logstore/disk"
)

func (a *Archive) path(t *Topic, partition int32) string {
	return filepath.Join(a.dir, fmt.Sprintf("%d-%d.records", t.Number, partition))
}

func (a *Archive) damagedFile(t *Topic, partition int32, why error) error {
	return damaged(fmt.Sprintf("%s, which holds %s-%d", a.path(t, partition), t.Name, partition), why)
}

// CheckLength fails if a partition's file is missing or cut.
func (a *Archive) CheckLength(t *Topic, partition int32) error {
	want := t.Partitions[partition].Bytes
	if want == 0 {
		return nil
	}
	info, err := a.fs.Stat(a.path(t, partition))
	if err == nil && info.Size() < want {
		err = fmt.Errorf("it is cut to %d of its %d bytes", info.Size(), want)
	}
	if err != nil {
		return a.damagedFile(t, partition, err)
	}
	return nil
}

// Read visits a partition's batches, each of which lasts for its visit only. A batch's own checksum
// leaves out its offset, so only a Read that has returned nil shows that the file is intact.
func (a *Archive) Read(ctx context.Context, t *Topic, partition int32, visit func(batch.Batch) error) error {
	p := t.Partitions[partition]
	if err := a.CheckLength(t, partition); err != nil || p.Bytes == 0 {
		return err
	}
	return disk.WithFile(a.fs, a.path(t, partition), os.O_RDONLY, func(f disk.File) (err error) {
		in := bufio.NewReaderSize(io.NewSectionReader(f, 0, p.Bytes), int(min(p.Bytes, 256<<10)))
		var b batch.Batch
		var crc uint32
		for at := int64(0); at < p.Bytes; at += int64(len(b)) {
			if b, err = readBatch(in, b, p.LargestBatch); err != nil {
				return a.damagedFile(t, partition, fmt.Errorf("at byte %d: %w", at, err))
			}
			crc = checksum(crc, b)
			if err := errors.Join(visit(b), ctx.Err()); err != nil {
				return err
			}
		}
		if crc != p.CRC {
			return a.damagedFile(t, partition, errors.New("its checksum is not the manifest's"))
		}
		return nil
	})
}

func readBatch(in *bufio.Reader, buf []byte, largest int) (batch.Batch, error) {
	prefix, err := in.Peek(batch.PrefixSize)
	if err != nil {
		return nil, err
	}
	size := batch.Batch(prefix).Size()
	if size < batch.PrefixSize || size > largest {
		return nil, fmt.Errorf("a batch claims %d bytes", size)
	}
	buf = slices.Grow(buf[:0], size)[:size]
	if _, err := io.ReadFull(in, buf); err != nil {
		return nil, err
	}
	b, err := batch.Next(buf)
	if err != nil {
		return nil, err
	}
	return b, b.CheckCRC()
}

// A Writer adds to a partition's file. Its Partition says how far it has come.
type Writer struct {
	Partition
	file  disk.File
	dirty bool
	codec *batch.Codec
}

// Append opens a partition's file, and drops what an unfinished run left past the manifest's length.
func (a *Archive) Append(t *Topic, partition int32, saved Partition, codec *batch.Codec) (*Writer, error) {
	file, err := a.fs.Open(a.path(t, partition), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if err := file.Truncate(saved.Bytes); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Writer{Partition: saved, file: file, codec: codec}, nil
}

// Write adds whole batches, none of them empty.
func (w *Writer) Write(batches []byte) error {
	var last batch.Batch
	for b := range batch.All(batches) {
		last, w.LargestBatch = b, max(w.LargestBatch, len(b))
	}
	if last == nil {
		return nil
	}
	var mark Mark
	for r, err := range w.codec.Records(last) {
		if err != nil {
			return err
		}
		mark = Mark{r.Offset, Fingerprint(r)}
	}
	w.dirty = true
	if _, err := w.file.WriteAt(batches, w.Bytes); err != nil {
		return err
	}
	w.Bytes, w.CRC, w.Last = w.Bytes+int64(len(batches)), checksum(w.CRC, batches), &mark
	return nil
}

// Sync makes what has been written durable, and returns it for the manifest.
func (w *Writer) Sync() (Partition, error) {
	if !w.dirty {
		return w.Partition, nil
	}
	err := w.file.Sync()
	w.dirty = err != nil
	return w.Partition, err
}

// Close syncs nothing.
func (w *Writer) Close() error { return w.file.Close() }

// Fingerprint is a checksum of all that a record is, but for its offset. Null differs from empty.
func Fingerprint(r *batch.Record) uint32 {
	var crc uint32
	numbers := binary.BigEndian.AppendUint64(make([]byte, 0, 32), uint64(r.Timestamp))
	add := func(field []byte) {
		length := int32(len(field))
		if field == nil {
			length = -1
		}
		crc, numbers = checksum(crc, field), binary.BigEndian.AppendUint32(numbers, uint32(length))
	}
	add(r.Key)
	add(r.Value)
	for h := range r.Headers() {
		add(h.Key)
		add(h.Value)
	}
	return checksum(crc, numbers)
}
