//go:build !linux

package netns

import "os"

func create() (*os.File, error) { return nil, ErrUnavailable }

func within(*os.File, func() error) error { return ErrUnavailable }
