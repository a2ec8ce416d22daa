package replica

// A replica's stores are whole only together with its log. This file marks them, so that a directory that has lost its log
// is not taken for an ordinary node's, which would serve and sign beside the group.

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const (
	markerFile = "REPLICA"
	markerText = "This store belongs to a replica, and is whole only together with that replica's log.\n"
)

func markStore(path string) error {
	if durable.Exists(path, markerFile) {
		return nil
	}
	return durable.WriteFile(filepath.Join(path, markerFile), []byte(markerText), 0o600)
}

func unmarkStores(dir string, stores []Store) error {
	for _, spec := range stores {
		path := filepath.Join(dir, spec.Name)
		if err := ignoreMissing(os.Remove(filepath.Join(path, markerFile))); err != nil {
			return err
		}
		durable.SyncDir(path)
	}
	return nil
}

// CheckLog returns an error if a node's directory has a replica's stores, but not its log.
func CheckLog(dir string) error {
	markers, _ := fs.Glob(os.DirFS(dir), "*/"+markerFile) // It fails only for a malformed pattern.
	if len(markers) == 0 || Exists(dir) {
		return nil
	}
	return fmt.Errorf("%s has a replica's data, but its log in %s is missing, so that data is not whole: start it with its "+
		"replication.listen, and the other replicas fill it again. If they are lost, restore a backup", dir, filepath.Join(dir, Dir))
}
