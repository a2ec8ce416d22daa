package replica

// This file replicates a directory of files, each of which is written once under a name that is never used again.
// A batch is one change:
//
//	1  name(bytes)  offset(uvarint)  data     writes a part of a file
//	2  name(bytes)                            removes a file
//
// Unlike a database's batch, a file is written here before it is replicated. So its owner must let nothing name it until
// Copy has returned, and must remove the files that nothing names.

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const (
	writeFile byte = 1 + iota
	removeFile

	// filePartBytes leaves room in one entry for the file's name.
	filePartBytes = maxPartBytes - 4<<10
)

// Files is such a directory on the active replica. A nil Files is that of a node without replicas.
type Files struct {
	dir        fileDirectory
	mu         sync.Mutex
	replicator store.Replicator
}

// Files returns the directory of a FileStore.
func (t *Tenure) Files(storeName string) *Files {
	return &Files{dir: fileDirectory(filepath.Join(t.group.opt.Dir, storeName)), replicator: t.Replicator(storeName)}
}

// Copy returns once a majority of the replicas have a file of the directory, which is complete and synced.
func (f *Files) Copy(path string) error {
	if f == nil {
		return nil
	}
	return f.dir.eachPart(path, func(_ string, batch []byte) error { return f.replicate(batch, func() error { return nil }) })
}

// Remove removes a file of the directory from every replica. It need not exist.
func (f *Files) Remove(path string) error {
	if f == nil {
		return ignoreMissing(os.Remove(path))
	}
	name, err := f.dir.nameOf(path)
	if err != nil {
		return err
	}
	batch := record.AppendBytes([]byte{removeFile}, name)
	return f.replicate(batch, func() error { return f.dir.Apply([][]byte{batch}) })
}

func (f *Files) replicate(batch []byte, applyHere func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.replicator.Replicate(batch); err != nil {
		return err
	}
	defer f.replicator.Synced() // A file that cannot be removed here is one that nothing names.
	return applyHere()
}

// Rows reads the directory for a snapshot.
func (f *Files) Rows(visit func(key, value []byte) error) error { return f.dir.Rows(visit) }

// FileStore describes a directory whose files the node passes to Files.
func FileStore(name string) Store {
	return Store{
		Name: name,
		Open: func(path string, _ bool) (Database, error) { return fileDirectory(path), os.MkdirAll(path, 0o700) },
		Fill: func(path string, rows store.Rows) error {
			if err := os.MkdirAll(path, 0o700); err != nil {
				return err
			}
			return rows(func(_, batch []byte) error { return fileDirectory(path).Apply([][]byte{batch}) })
		},
	}
}

// fileDirectory is a Database whose rows are the batches that would write its files, under their names.
type fileDirectory string

func (fileDirectory) Close() error { return nil }

func (d fileDirectory) nameOf(path string) (string, error) {
	name, err := filepath.Rel(string(d), path)
	return filepath.ToSlash(name), err
}

func (d fileDirectory) Rows(visit func(key, value []byte) error) error {
	return filepath.WalkDir(string(d), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = d.eachPart(path, func(name string, batch []byte) error { return visit([]byte(name), batch) })
		}
		return ignoreMissing(err) // It has been removed meanwhile.
	})
}

func (d fileDirectory) eachPart(path string, visit func(name string, batch []byte) error) error {
	name, err := d.nameOf(path)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffer := make([]byte, maxPartBytes)
	for offset := int64(0); ; offset += filePartBytes {
		header := len(binary.AppendUvarint(record.AppendBytes(append(buffer[:0], writeFile), name), uint64(offset)))
		n, err := file.ReadAt(buffer[header:header+filePartBytes], offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err := visit(name, buffer[:header+n]); err != nil || n < filePartBytes {
			return err
		}
	}
}

func (d fileDirectory) Apply(batches [][]byte) error {
	for _, batch := range batches {
		r := record.NewReader(batch)
		kind, name := r.Byte(), filepath.FromSlash(r.Text())
		var offset uint64
		if kind == writeFile {
			offset = r.Uvarint()
		}
		if r.Err() != nil || !filepath.IsLocal(name) || kind != writeFile && kind != removeFile {
			return store.Damaged("a change of a file in "+string(d), record.ErrMalformed)
		}
		path := filepath.Join(string(d), name)
		var err error
		if kind == writeFile {
			err = writePart(path, int64(offset), r.Rest())
		} else {
			err = ignoreMissing(os.Remove(path))
		}
		if err != nil {
			return err
		}
		if offset == 0 {
			durable.SyncDir(filepath.Dir(path))
			durable.SyncDir(string(d))
		}
	}
	return nil
}

func writePart(path string, offset int64, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, offset)
	return errors.Join(err, file.Sync(), file.Close())
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
