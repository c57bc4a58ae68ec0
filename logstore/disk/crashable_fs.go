package disk

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// Open implements FS.
func (d *Crashable) Open(path string, flag int) (File, error) {
	op := OpOpen
	if flag&os.O_CREATE != 0 {
		op = OpCreate
	}
	var f File
	err := d.do(op, path, func() error {
		n, err := d.open(path, flag)
		if err == nil {
			f = &memFile{disk: d, node: n, path: path, access: flag & syscall.O_ACCMODE}
		}
		return err
	})
	return f, err
}

func (v *volume) open(path string, flag int) (*node, error) {
	dir, name, err := v.findParent(path)
	if err != nil {
		return nil, err
	}
	n := dir.entries[name]
	switch {
	case n == nil && flag&os.O_CREATE == 0:
		return nil, syscall.ENOENT
	case n == nil:
		n = &node{modTime: time.Now()}
		dir.rename(naming{set: name, node: n})
	case flag&os.O_EXCL != 0:
		return nil, syscall.EEXIST
	case n.isDir():
		return nil, syscall.EISDIR
	case flag&os.O_TRUNC != 0:
		v.edit(n, edit{})
	}
	return n, nil
}

// edit changes a file, and accounts for its space.
func (v *volume) edit(n *node, e edit) {
	before := len(n.data)
	if n.edit(e); !n.unlinked {
		v.used += int64(len(n.data) - before)
	}
}

// free gives back the space of a tree that lost its name.
func (v *volume) free(n *node) {
	v.used -= n.bytes()
	n.visit(func(m *node) { m.unlinked = true })
}

func (v *volume) room() int64 { return max(v.capacity-v.used, 0) }

// at runs an operation on the node at path.
func (d *Crashable) at(op Op, path string, operation func(*node)) error {
	return d.do(op, path, func() error {
		n, err := d.find(path)
		if err == nil {
			operation(n)
		}
		return err
	})
}

// Stat implements FS.
func (d *Crashable) Stat(path string) (info fs.FileInfo, err error) {
	err = d.at(OpRead, path, func(n *node) { info = n.info(filepath.Base(path)) })
	return info, err
}

// SetModTime implements FS.
func (d *Crashable) SetModTime(path string, t time.Time) error {
	return d.at(OpWrite, path, func(n *node) { n.modTime = t })
}

// Space implements FS.
func (d *Crashable) Space(dir string) (space Space, err error) {
	err = d.at(OpRead, dir, func(*node) { space = Space{Total: d.capacity, Free: d.room()} })
	return space, err
}

// SyncDir implements FS.
func (d *Crashable) SyncDir(dir string) error { return d.at(OpSyncDir, dir, d.sync) }

// SyncAll implements FS. It syncs no more than FS promises: not dir's own name.
func (d *Crashable) SyncAll(dir string) error {
	return d.at(OpSyncDir, dir, func(n *node) { n.visit(d.sync) })
}

func (v *volume) sync(n *node) {
	if !v.ignoreSync {
		n.sync()
	}
}

// ReadDir implements FS.
func (d *Crashable) ReadDir(dir string) (entries []fs.DirEntry, err error) {
	err = d.do(OpRead, dir, func() error {
		n, err := d.findDir(dir)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(n.entries)) {
			entries = append(entries, fs.FileInfoToDirEntry(n.entries[name].info(name)))
		}
		return nil
	})
	return entries, err
}

// MkdirAll implements FS.
func (d *Crashable) MkdirAll(dir string) error {
	return d.do(OpCreate, dir, func() error {
		n := d.root
		for _, name := range elements(dir) {
			if n.entries[name] == nil {
				n.rename(naming{set: name, node: newDirectory()})
			}
			if n = n.entries[name]; !n.isDir() {
				return syscall.ENOTDIR
			}
		}
		return nil
	})
}

// Rename implements FS.
func (d *Crashable) Rename(from, to string) error {
	return d.do(OpRename, from, func() error {
		source, oldName, err := d.findParent(from)
		if err != nil {
			return err
		}
		target, newName, err := d.findParent(to)
		if err != nil {
			return err
		}
		n, replaced := source.entries[oldName], target.entries[newName]
		switch {
		case n == nil:
			return syscall.ENOENT
		case replaced != nil && replaced.isDir():
			return syscall.EEXIST
		case replaced != nil && n.isDir():
			return syscall.ENOTDIR
		case replaced != nil && replaced != n:
			d.free(replaced)
		}
		if source == target {
			source.rename(naming{drop: oldName, set: newName, node: n})
		} else {
			source.rename(naming{drop: oldName, node: n})
			target.rename(naming{set: newName, node: n})
		}
		return nil
	})
}

// Remove implements FS.
func (d *Crashable) Remove(path string) error { return d.remove(path, false) }

// RemoveAll implements FS.
func (d *Crashable) RemoveAll(path string) error {
	if err := d.remove(path, true); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (d *Crashable) remove(path string, all bool) error {
	return d.do(OpRemove, path, func() error {
		dir, name, err := d.findParent(path)
		if err != nil {
			return err
		}
		n := dir.entries[name]
		if n == nil {
			return syscall.ENOENT
		}
		if len(n.entries) > 0 && !all {
			return syscall.ENOTEMPTY
		}
		d.free(n)
		dir.unlink(name)
		return nil
	})
}

// unlink removes a tree name by name, so that a power cut can leave part of it.
func (n *node) unlink(name string) {
	child := n.entries[name]
	for _, below := range slices.Sorted(maps.Keys(child.entries)) {
		child.unlink(below)
	}
	n.rename(naming{drop: name, node: child})
}

// Lock implements FS. A crash releases the lock.
func (d *Crashable) Lock(path string) (io.Closer, error) {
	var held io.Closer
	err := d.do(OpOpen, path, func() error {
		n, err := d.open(path, os.O_CREATE)
		if err != nil {
			return err
		}
		if d.locks[n] {
			return ErrLocked
		}
		d.locks[n] = true
		held = &memFile{disk: d, node: n, path: path, locking: true}
		return nil
	})
	return held, err
}
