//go:build !linux

package mqttclient

import "net"

func setLowWaterMark(net.Conn, int) {}
