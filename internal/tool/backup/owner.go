package backup

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// handOver gives a tree to the owner of model, so that a service can open what root has restored for it.
func handOver(tree, model string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	info, err := os.Stat(model)
	if err != nil {
		return err
	}
	user, group, known := textfile.Owner(info)
	if !known || user == 0 {
		return nil
	}
	root, err := os.OpenRoot(filepath.Dir(filepath.Clean(tree)))
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), filepath.Base(tree), func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return root.Lchown(name, user, group)
	})
}
