//go:build !linux

package harness

import "os/exec"

// dieWithParent does nothing: only Linux can end a child with its parent.
func dieWithParent(*exec.Cmd) {}

func holdForks() (release func()) { return func() {} }
