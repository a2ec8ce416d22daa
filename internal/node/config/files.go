package config

import (
	"maps"
	"slices"
	"strings"
)

// File returns the path of a fence that is written as file:PATH.
func (f Fence) File() (path string, named bool) {
	path, named = strings.CutPrefix(string(f), "file:")
	return strings.TrimSpace(path), named
}

// Files returns the paths that the config names, as they are written.
func (c *Config) Files() []string {
	paths := []string{c.TLS.Cert, c.TLS.Key, c.TLS.ClientCA, c.Auth.PasswordFile, c.Auth.ACLFile, c.Auth.JWT.KeyFile, c.Auth.JWT.ClientSecretFile}
	fences := append(slices.Collect(maps.Values(c.Geo.Zones)), c.Geo.Area)
	for _, rule := range c.Geo.Fences {
		fences = append(fences, rule.Publish, rule.Subscribe)
	}
	for _, fence := range fences {
		if path, named := fence.File(); named {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return path == "" })
}
