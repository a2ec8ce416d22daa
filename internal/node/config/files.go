package config

// This file lists the files that a config names.

import (
	"maps"
	"os"
	"path/filepath"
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
	paths := []string{c.TLS.Cert, c.TLS.Key, c.TLS.CRL, c.Auth.PasswordFile, c.Auth.ACLFile, c.Auth.JWT.KeyFile, c.Auth.JWT.ClientSecretFile}
	paths = append(append(paths, c.Auth.PSKFile), c.filesAt(c.TLS.ClientCA)...)
	for _, l := range c.Listen.Clients() {
		paths = append(paths, l.PasswordFile, l.ACLFile)
		if l.TLS != nil {
			paths = append(append(paths, l.TLS.Cert, l.TLS.Key, l.TLS.CRL), c.filesAt(l.TLS.ClientCA)...)
		}
	}
	for _, b := range c.Bridges {
		paths = append(append(paths, b.PasswordFile, b.TLS.Cert, b.TLS.Key), c.filesAt(b.TLS.CA)...)
	}
	for _, w := range c.Webhooks {
		paths = append(append(paths, w.SecretFile, w.TLS.Cert, w.TLS.Key), c.filesAt(w.TLS.CA)...)
	}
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

// filesAt returns the files of a directory, or else the path itself.
func (c *Config) filesAt(path string) (paths []string) {
	entries, err := os.ReadDir(c.Path(path))
	if err != nil {
		return []string{path}
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			paths = append(paths, filepath.Join(path, entry.Name()))
		}
	}
	return paths
}
