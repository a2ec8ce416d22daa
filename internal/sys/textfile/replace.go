package textfile

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// Replace writes a file atomically, so that it holds either the old text or the new, even after a crash. An existing file
// keeps its mode and owner, and a symbolic link stays a link. A new file can be read by its owner only.
func Replace(path, text string) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return durable.Replace(path, func(file *os.File) error {
		_, err := file.WriteString(text)
		if old, statErr := os.Stat(path); statErr == nil {
			if user, group, known := Owner(old); known {
				err = errors.Join(err, file.Chown(user, group))
			}
			err = errors.Join(err, file.Chmod(old.Mode().Perm()))
		}
		return err
	})
}
