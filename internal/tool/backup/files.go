package backup

// This file gives a restored directory all but its stores. A file that the directory has is kept. One that it lacks
// comes from the directory with the keys, and failing that from the backup.

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

func (r *restore) writeFiles(stage string) error {
	for _, name := range []string{ledger.NodeKeyFile, ledger.MemberKeyFile, config.FileName} {
		if err := r.copyFromOld(stage, name); err != nil {
			return err
		}
	}
	if saved := r.backup.header.Config; saved != nil && !durable.Exists(r.Dir, config.FileName) && !durable.Exists(stage, config.FileName) {
		if err := durable.WriteFile(filepath.Join(stage, config.FileName), saved, 0o644); err != nil {
			return err
		}
		r.warn("%s is the one from the backup: check that its access and sharing rules still hold.", filepath.Join(r.Dir, config.FileName))
	}
	home := stage
	if durable.Exists(r.Dir, config.FileName) {
		home = r.Dir
	}
	if cfg, err := config.Load(home, nil); err == nil { // Restore warns of one that cannot be read.
		for _, name := range slices.DeleteFunc(cfg.Files(), func(name string) bool { return !filepath.IsLocal(name) }) {
			if err := r.copyFromOld(stage, name); err != nil {
				return err
			}
		}
	}
	return errors.Join(
		durable.WriteFile(filepath.Join(stage, ledger.CardFile), r.backup.card.File(), 0o644),
		durable.WriteFile(filepath.Join(stage, ledger.GenesisFile), r.backup.header.Genesis, 0o644),
		ledger.WriteSeeds(stage, r.seeds()),
	)
}

// copyFromOld copies a file from the directory with the keys. A link that leads out of that directory stays a link.
func (r *restore) copyFromOld(stage, name string) error {
	source, target := filepath.Join(r.KeysFrom, name), filepath.Join(stage, name)
	if durable.Exists(r.Dir, name) || durable.Exists(target) {
		return nil
	}
	info, err := os.Stat(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(target), 0o700)); err != nil {
		return err
	}
	r.result.Copied = append(r.result.Copied, name)
	if link, leaves := externalLink(r.KeysFrom, source); leaves {
		return os.Symlink(link, target)
	}
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o600)
	if name == config.FileName {
		mode = info.Mode().Perm()
	}
	return durable.WriteFile(target, content, mode)
}

// externalLink returns where path points, if it is a link to somewhere outside dir.
func externalLink(dir, path string) (link string, leaves bool) {
	link, err := os.Readlink(path)
	if err != nil {
		return "", false
	}
	if !filepath.IsAbs(link) {
		link = filepath.Join(filepath.Dir(path), link)
	}
	dir, dirErr := filepath.Abs(dir)
	link, linkErr := filepath.Abs(link)
	inside, err := filepath.Rel(dir, link)
	return link, dirErr == nil && linkErr == nil && (err != nil || !filepath.IsLocal(inside))
}

// seeds adds the nodes that have come or changed since the backup, whose directory might not find them.
func (r *restore) seeds() []string {
	seeds := slices.Clone(r.backup.header.Seeds)
	for _, dir := range r.sources() {
		more, _ := ledger.ReadSeeds(dir) // Those that cannot be read are done without.
		seeds = append(seeds, more...)
	}
	for _, now := range r.nodes {
		if now.Name != r.backup.Node && now.Mesh != "" && !slices.Contains(r.backup.header.Nodes, now) {
			seeds = append(seeds, now.Mesh)
		}
	}
	slices.Sort(seeds)
	return slices.Compact(seeds)
}
