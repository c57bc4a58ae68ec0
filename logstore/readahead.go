package logstore

import "github.com/zurau-mq/zurau/logstore/disk"

const (
	// A reader's next bytes are sought this many of its reads ahead, but no further than maxAhead.
	readsAhead = 4
	maxAhead   = 16 << 20
	// maxLoaders bounds the reads ahead that wait for the disk. Each holds a thread.
	maxLoaders = 16
)

// readAhead keeps the disk at work while a reader that is behind sends what it has found. The
// kernel would begin on the next piece only once a read has had to wait for it.
func (v *view) readAhead(found span) {
	c, data := v.handle.cache, v.data
	pos := found.to + min(readsAhead*(found.to-found.from), maxAhead)
	if pos >= int64(len(data)) || disk.Resident(data, pos) || !c.loaders.TryAcquire(1) {
		return
	}
	h := v.handle.pin()
	go func() {
		defer c.loaders.Release(1)
		defer h.unpin()
		disk.Load(data, pos, pos+1)
	}()
}
