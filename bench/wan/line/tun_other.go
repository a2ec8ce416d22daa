//go:build !linux

package line

import (
	"os"

	"github.com/waybill-broker/waybill/internal/sys/netns"
)

func openTUN() (*os.File, error) { return nil, netns.ErrUnavailable }
