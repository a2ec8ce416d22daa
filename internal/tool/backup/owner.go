package backup

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// isBareRootDir reports whether dir is root's and holds only an interrupted restore, which must then have made it.
func isBareRootDir(dir string) bool {
	entries, _ := os.ReadDir(dir)
	info, err := os.Stat(dir)
	if err != nil || len(entries) != 1 {
		return false
	}
	user, _, known := textfile.Owner(info)
	return known && user == 0
}

// chownLike gives a tree to the owner of model, so that a service can open what root has restored for it.
func chownLike(tree, model string) error {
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
