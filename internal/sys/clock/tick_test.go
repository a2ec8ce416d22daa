package clock

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestTicksThatStartApartFallTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		time.Sleep(130 * time.Millisecond)
		slow := NextTick(time.Second)
		assert.Equal(t, (<-NextTick(500 * time.Millisecond)).Sub(start), 500*time.Millisecond)
		assert.Equal(t, (<-NextTick(500 * time.Millisecond)).Sub(start), time.Second)
		assert.Equal(t, (<-slow).Sub(start), time.Second)
	})
}
