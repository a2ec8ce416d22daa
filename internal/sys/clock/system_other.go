//go:build !linux

package clock

func systemReader() func() Reading { return processReader() }
