package private

// This file puts the files into a backup, and takes them out. The values are in the broker's store.
//
//	row    network directory / file name  ->  the next part of that file

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

var backupKey = regexp.MustCompile(`^[0-9a-f]+/[A-Z2-7]+$`)

// Files is a store.Rows. Call it after the store's snapshot has been taken, so that it has every file which that names.
func (v *Vault) Files(visit func(key, value []byte) error) error {
	present, _, err := v.listFiles()
	buffer := make([]byte, chunkBytes)
	for name := range present {
		key := []byte(filepath.Base(v.dir) + "/" + name)
		if err == nil && backupKey.Match(key) {
			err = backUpFile(filepath.Join(v.dir, name), buffer, func(part []byte) error { return visit(key, part) })
		}
	}
	return err
}

func backUpFile(path string, buffer []byte, visit func(part []byte) error) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) { // It has been erased meanwhile.
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	for end := false; !end && err == nil; {
		var n int
		n, end, err = readChunkOrEnd(file, buffer)
		if err == nil {
			err = visit(buffer[:n])
		}
	}
	return err
}

// Fill gives a node's directory the rows of Files.
func Fill(dir string, rows store.Rows) error {
	var file *os.File
	finish := func() error {
		if file == nil {
			return nil
		}
		defer durable.SyncDir(filepath.Dir(file.Name()))
		return errors.Join(file.Sync(), file.Close())
	}
	err := rows(func(key, part []byte) (err error) {
		if !backupKey.Match(key) {
			return fmt.Errorf("the backup names the file %.80q, which no node writes", key)
		}
		if path := filepath.Join(dir, Dir, filepath.FromSlash(string(key))); file == nil || file.Name() != path {
			if err := errors.Join(finish(), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
				return err
			}
			if file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
				return err
			}
		}
		_, err = file.Write(part)
		return err
	})
	defer durable.SyncDir(filepath.Join(dir, Dir))
	return errors.Join(err, finish())
}
