package rig

import (
	"errors"
	"io/fs"
	"path/filepath"
)

// DiskUse is the space that the files under dir take, as du counts it. They may come and go meanwhile.
func DiskUse(dir string) (bytes int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil {
			bytes += allocatedBytes(info)
		}
		return err
	})
	return bytes, err
}
