package replica

import (
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/store"
)

// HasHeardMoreThan reports whether a replica has told this one of a later checkpoint than a copy of its directory has.
func (g *Group) HasHeardMoreThan(copyDir string) (later bool) {
	log, copied, err := openLog(copyDir, store.Options{})
	assert.Must(log, err)
	defer log.db.Close()
	g.locked(func() { later = g.state.Seen[copied.ID] > copied.Checkpoint })
	return later
}
