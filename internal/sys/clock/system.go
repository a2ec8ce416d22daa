package clock

import (
	"crypto/rand"
	"time"
)

// processReader is for a machine that does not tell its uptime. Each process then counts as a boot of its own.
func processReader() func() Reading {
	boot, started := rand.Text(), time.Now()
	return func() Reading {
		now := time.Now()
		return Reading{Date: now.Round(0), Boot: boot, Uptime: now.Sub(started)}
	}
}
