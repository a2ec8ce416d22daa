package durable

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestAWriteRemovesAbandonedPartialFilesAndNoOthers(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{".monday.waybill.1234.partial", ".notes.partial", "video.1.partial"} {
		assert.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	assert.NoError(t, Replace(filepath.Join(dir, "slow"), func(*os.File) error {
		return WriteFile(filepath.Join(dir, "quick"), nil, 0o600)
	}))
	var names []string
	for _, entry := range assert.Must(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	assert.DeepEqual(t, names, []string{".notes.partial", "quick", "slow", "video.1.partial"})
}
