package clock

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// systemReader uses CLOCK_BOOTTIME, which also counts the time for which the machine was suspended.
func systemReader() func() Reading {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return processReader()
	}
	boot := strings.TrimSpace(string(id))
	return func() Reading {
		var uptime unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) // Every kernel that Go supports has this clock.
		return Reading{Date: time.Now().Round(0), Boot: boot, Uptime: time.Duration(uptime.Nano())}
	}
}
