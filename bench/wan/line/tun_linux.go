package line

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// openTUN makes the device in this thread's namespace. It lasts until the file is closed.
func openTUN() (*os.File, error) {
	const path = "/dev/net/tun"
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("the links need %s: %w", path, err)
	}
	request, err := unix.NewIfreq(device)
	if err == nil {
		request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	}
	// Offloads spare the cores that the nodes need. Those for UDP came with Linux 6.2.
	const forTCP, forUDP = unix.TUN_F_CSUM | unix.TUN_F_TSO4, unix.TUN_F_USO4 | unix.TUN_F_USO6
	if err == nil && unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, forTCP|forUDP) != nil {
		err = unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, forTCP)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot make a TUN device: %w", err), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), path), nil
}
