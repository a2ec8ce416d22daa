// Package durable changes files so that a power cut leaves them as they were or as they were meant to be.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Replace puts what write writes at path, or on an error changes nothing. The file is for its owner alone, unless
// write changes that. Meanwhile it has a hidden name that ends in .partial. Such files that killed
// processes have left in the directory are removed.
func Replace(path string, write func(*os.File) error) error {
	removeAbandoned(filepath.Dir(path))
	temp, unlock, err := createPartial(path)
	if err != nil {
		return err
	}
	defer unlock()
	if err = write(temp); err == nil {
		err = temp.Sync()
	}
	if err = errors.Join(err, temp.Close()); err == nil {
		err = Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return nil
}

// Rename moves a file or a directory, and syncs the directories that this changes.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	SyncDir(filepath.Dir(to))
	if filepath.Dir(from) != filepath.Dir(to) {
		SyncDir(filepath.Dir(from))
	}
	return nil
}

// Exists reports whether anything, even a broken link, can be found at the path that these elements make.
func Exists(elements ...string) bool {
	_, err := os.Lstat(filepath.Join(elements...))
	return err == nil
}

// WriteFile is Replace for content that is in memory.
func WriteFile(path string, content []byte, mode fs.FileMode) error {
	return Replace(path, func(file *os.File) error {
		_, err := file.Write(content)
		return errors.Join(err, file.Chmod(mode))
	})
}

// SyncDir makes the names in a directory survive a power cut. Windows cannot sync a directory, and does not need to.
func SyncDir(dir string) {
	if d, err := os.Open(dir); err == nil {
		_, _ = d.Sync(), d.Close()
	}
}
