package soak

// The checks that follow the load.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/bench/rig"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/node/backupfile"
	"github.com/waybill-broker/waybill/internal/store"
)

// A node may still have the blocks and events of this many times pruneAge.
const pruneSlack = 2

// checkPruning fails if a node has older blocks or events than it should keep.
func (s *site) checkPruning(ctx context.Context) (failures error) {
	var rows [][]string
	for _, p := range s.nodes {
		status, statusErr := p.client("").Status(ctx)
		blocks, blocksErr := p.countBlocks(ctx)
		if err := errors.Join(statusErr, blocksErr); err != nil {
			return err
		}
		ledger, end := status.Ledger, p.samples[len(p.samples)-1].at
		old := p.samples[slices.IndexFunc(p.samples, func(s sample) bool { return end.Sub(s.at) <= pruneSlack*pruneAge })]
		if float64(ledger.Height-blocks) < old.blocks || float64(ledger.PrunedTo) < old.events {
			failures = errors.Join(failures, fmt.Errorf("%s has kept blocks or events for over %s", p.name, pruneSlack*pruneAge))
		}
		rows = append(rows, []string{
			p.name, fmt.Sprint(ledger.RulesSince), fmt.Sprint(blocks, " of ", ledger.Height), fmt.Sprint(ledger.Seq-ledger.PrunedTo, " of ", ledger.Seq),
		})
	}
	s.rig.Table([]string{"Node", "New rules from block", "Blocks kept", "Events kept"}, rows)
	return failures
}

// countBlocks counts those in a backup of the node.
func (p *process) countBlocks(ctx context.Context) (blocks int64, _ error) {
	const headerPrefix = "bH:" // of the keys of blocks' headers, in package comet and then in CometBFT
	file, err := p.Call(ctx, http.MethodPost, "/v1/backup", "")
	if err != nil {
		return 0, err
	}
	backup, err := backupfile.NewReader(bytes.NewReader(file))
	if err != nil {
		return 0, err
	}
	err = backup.Sections(func(section backupfile.Section, rows store.Rows) error {
		return rows(func(key, _ []byte) error {
			if section == backupfile.LedgerBlocks && bytes.HasPrefix(key, []byte(headerPrefix)) {
				blocks++
			}
			return nil
		})
	})
	if err == nil && blocks == 0 {
		err = fmt.Errorf("the backup of %s has no key that begins with %s", p.name, headerPrefix)
	}
	return blocks, err
}

// checkFailover kills the replica that has been active throughout. A standby must then have its last entity and its
// sessions, and commit an op.
func (s *site) checkFailover(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	update, err := s.nodes[0].latestUpdate(ctx, "default")
	if err != nil {
		return err
	}
	killed := time.Now()
	s.nodes[0].Kill()
	var group rig.Network
	for _, p := range s.standbys {
		group = append(group, p.Server)
	}
	server, err := group.Active(ctx)
	if err != nil {
		return err
	}
	active, took := s.standbys[slices.Index(group, server)], time.Since(killed)
	if found, err := active.latestUpdate(ctx, "default"); err != nil || found < update {
		return errors.Join(fmt.Errorf("after the failover, %s has the entities' update %d, and not %d", active.name, found, update), err)
	}
	stuck, err := dial(ctx, login{node: server, id: "stuck", expiry: forever})
	if err != nil {
		return err
	}
	stuck.drop()
	if !stuck.resumed {
		return fmt.Errorf("after the failover, %s lacks a session", active.name)
	}
	if _, err := active.client("").Submit(ctx, op.Op{Op: op.Create, Asset: "after-the-failover"}); err != nil {
		return fmt.Errorf("an op after the failover: %w", err)
	}
	s.rig.Printf("The active replica was then killed. After %.1f s, %s served its entities and sessions, and went on to commit an op.", took.Seconds(), active.name)
	return nil
}
