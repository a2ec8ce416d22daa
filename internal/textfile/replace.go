package textfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Replace writes a file so that a reader, or a crash, finds the old text or the new. An existing file keeps its mode
// and owner, and a link stays a link. A new file is for its owner alone.
func Replace(path, text string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = temp.WriteString(text)
	if old, statErr := os.Stat(path); statErr == nil {
		err = errors.Join(err, copyOwner(temp, old), temp.Chmod(old.Mode().Perm()))
	}
	if err = errors.Join(err, temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return nil
}
