package disk

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// ErrCrashed is the error of every use of a Crashable, or of its files, after
// PowerCut or Kill. It wraps syscall.EIO.
var ErrCrashed = fmt.Errorf("the machine has crashed: %w", syscall.EIO)

// Crashable is a file system in memory, as one process sees it during one life.
// A crash ends that life and returns the next: the old value and its files then
// only fail, so goroutines that still run can change nothing. Mappings stay
// readable until they are closed.
//
// Paths are taken from the root, relative ones too. A rename across
// directories is durable in each once that one is synced.
type Crashable struct {
	*volume
	// Guarded by volume.mu.
	crashed bool
	fault   Fault
	locks   map[*node]bool
}

// volume is what outlives a crash.
type volume struct {
	mu         sync.Mutex
	root       *node
	capacity   int64
	used       int64 // by files that have a name
	ignoreSync bool
}

// NewCrashable returns an empty disk of 1 TiB.
func NewCrashable() *Crashable {
	return (&volume{root: newDirectory(), capacity: 1 << 40}).boot()
}

func (v *volume) boot() *Crashable { return &Crashable{volume: v, locks: map[*node]bool{}} }

// Kill ends the process but not the machine: nothing is lost, and what was not
// synced can still be lost to a later PowerCut.
func (d *Crashable) Kill() *Crashable {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.crashed = true
	return d.boot()
}

// PowerCut keeps what was synced. Of the rest, the seed decides for each file
// and directory: all, nothing, the changes up to some point, or a scattering of
// them, with writes torn at sectors. Seed 0 keeps nothing of it.
func (d *Crashable) PowerCut(seed uint64) *Crashable {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.crashed = true
	cut := powerCut{survivors: map[*node]*node{}}
	if seed != 0 {
		cut.random = rand.New(rand.NewPCG(seed, 0))
	}
	d.root = cut.survive(d.root)
	d.used = d.root.bytes()
	return d.boot()
}

// SetCapacity sets the volume's size. Growth past it fails with ENOSPC, after
// writing what fits.
func (d *Crashable) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// IgnoreSync makes every sync succeed and do nothing, to show that a test
// notices a missing one.
func (d *Crashable) IgnoreSync(ignore bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ignoreSync = ignore
}

// FlipBit inverts one bit of a file, counted from the file's start, in memory
// and on the device.
func (d *Crashable) FlipBit(path string, bit int64) error {
	return d.do(OpWrite, path, func() error {
		n, err := d.find(path)
		if err != nil {
			return err
		}
		at, mask := bit/8, byte(1)<<(bit%8)
		if bit < 0 || at >= int64(len(n.data)) {
			return syscall.EINVAL
		}
		n.data[at] ^= mask
		n.show(at, n.data[at:at+1])
		if at < int64(len(n.syncedData)) {
			n.syncedData[at] ^= mask
		}
		return nil
	})
}

// Op is a kind of operation, for a Fault to choose by.
type Op string

// The operations.
const (
	OpOpen     Op = "open"   // Open without O_CREATE, and Lock
	OpCreate   Op = "create" // Open with O_CREATE, and MkdirAll
	OpRead     Op = "read"   // also Stat, Size, ReadDir, Space, Map and DropCache
	OpWrite    Op = "write"  // also Reserve and SetModTime
	OpTruncate Op = "truncate"
	OpRename   Op = "rename" // the path is the old one
	OpRemove   Op = "remove"
	OpSync     Op = "sync"
	OpSyncDir  Op = "syncdir" // also SyncAll
)

// Fault is asked before each operation, which fails with the error it returns.
// For an open file, path is the one it was opened by. It runs unlocked, in the
// caller's goroutine, so it may block (a hung device) or cut the power.
//
// As on Linux, the writes that a failed OpSync covered stay readable, but no
// later sync makes them durable, and DropCache loses them.
type Fault func(op Op, path string) error

// Inject sets the Fault for the rest of this life. Nil removes it.
func (d *Crashable) Inject(fault Fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = fault
}

// FailNth fails the nth operation, counted from 1, and no other.
func FailNth(n int, err error) Fault {
	var seen atomic.Int64
	return func(Op, string) error {
		if seen.Add(1) == int64(n) {
			return err
		}
		return nil
	}
}

// FailPath fails every operation of one kind whose path contains part.
func FailPath(op Op, part string, err error) Fault {
	return func(o Op, path string) error {
		if o == op && strings.Contains(path, part) {
			return err
		}
		return nil
	}
}

// do runs an operation under the lock, unless it is to fail.
func (d *Crashable) do(op Op, path string, operation func() error) error {
	return d.attempt(op, path, func(injected error) error {
		if injected != nil {
			return injected
		}
		return operation()
	})
}

// attempt is do for an operation whose failure leaves a trace.
func (d *Crashable) attempt(op Op, path string, operation func(injected error) error) error {
	d.mu.Lock()
	fault, crashed := d.fault, d.crashed
	d.mu.Unlock()
	var injected error
	if fault != nil && !crashed {
		injected = fault(op, path)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.crashed {
		return pathError(string(op), path, ErrCrashed)
	}
	return pathError(string(op), path, operation(injected))
}

func elements(path string) []string {
	return strings.FieldsFunc(filepath.Clean("/"+path), func(r rune) bool { return r == '/' })
}

func (v *volume) find(path string) (*node, error) {
	n := v.root
	for _, name := range elements(path) {
		if !n.isDir() {
			return nil, syscall.ENOTDIR
		}
		if n = n.entries[name]; n == nil {
			return nil, syscall.ENOENT
		}
	}
	return n, nil
}

func (v *volume) findDir(path string) (*node, error) {
	n, err := v.find(path)
	if err == nil && !n.isDir() {
		return nil, syscall.ENOTDIR
	}
	return n, err
}

// findParent returns the directory that holds path, and path's name in it.
func (v *volume) findParent(path string) (*node, string, error) {
	parent, name := filepath.Split(filepath.Clean("/" + path))
	if name == "" {
		return nil, "", syscall.EISDIR
	}
	dir, err := v.findDir(parent)
	return dir, name, err
}
