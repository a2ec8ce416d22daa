package node

import "runtime/debug"

const release = "0.2.0"

// Version is the release, and the commit that it was built from if the build recorded one.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" && len(setting.Value) >= 7 {
				return release + "+" + setting.Value[:7]
			}
		}
	}
	return release
}
