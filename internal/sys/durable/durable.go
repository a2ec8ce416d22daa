// Package durable changes files so that a power cut leaves them as they were or as they were meant to be.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Replace puts what write writes at path, or on an error changes nothing. The file is for its owner alone, unless
// write changes that. Meanwhile it has a hidden name that ends in .partial.
func Replace(path string, write func(*os.File) error) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	if err = write(temp); err == nil {
		err = temp.Sync()
	}
	if err = errors.Join(err, temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	SyncDir(filepath.Dir(path))
	return nil
}

// WriteFile is Replace for content that is in hand.
func WriteFile(path string, content []byte, mode fs.FileMode) error {
	return Replace(path, func(file *os.File) error {
		_, err := file.Write(content)
		return errors.Join(err, file.Chmod(mode))
	})
}

// SyncDir makes the names in a directory last. Windows cannot sync a directory, and does not need to.
func SyncDir(dir string) {
	if d, err := os.Open(dir); err == nil {
		_, _ = d.Sync(), d.Close()
	}
}
