package durable

// A process that is killed leaves its partial file behind, and the next write to that directory removes it. A writer
// holds a lock on its partial file, which is how the others tell it from an abandoned one.

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
)

var partialName = regexp.MustCompile(`^\..+\.[0-9]+\.partial$`)

// createPartial makes the file that will replace path. Call unlock once it has been renamed or removed.
func createPartial(path string) (file *os.File, unlock func(), err error) {
	for {
		file, err = os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.partial")
		if err != nil {
			return nil, nil, err
		}
		unlock, err = tryLock(file.Name())
		if !errors.Is(err, errLocked) && Exists(file.Name()) {
			return file, unlock, nil // On a file system without locks, nobody removes it either.
		}
		// Another writer took it for abandoned before it was locked.
		unlock()
		_ = file.Close()
	}
}

// removeAbandoned leaves any file that it cannot remove, since that does not hinder the write.
func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !partialName.MatchString(entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		unlock, err := tryLock(path)
		if err == nil {
			_ = os.Remove(path)
		}
		unlock()
	}
}

var errLocked = errors.New("another writer has locked the file")
