package cli

// This file is the --data of "config import".

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/protocol/dynsec"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
	"github.com/waybill-broker/waybill/internal/tool/mosqconf"
	"github.com/waybill-broker/waybill/internal/tool/mosqdb"
)

type importedData struct {
	mosqdb.Loaded
	Users  int `json:"users"`
	Groups int `json:"groups"`
	Roles  int `json:"roles"`
}

// importData reads both files before it writes anything. It adds to the notes of the result.
func importData(dir string, result *mosqconf.Result) (*importedData, error) {
	if result.Database == "" && result.SecurityFile == "" {
		return nil, errors.New("this config has neither 'persistence true' nor dynamic security, so there is no data: leave out --data")
	}
	if err := replica.CheckNotReplica(dir); err != nil {
		return nil, err
	}
	cfg, err := config.Parse(dir, config.FileName, result.YAML, nil)
	if err != nil {
		return nil, fmt.Errorf("%w\nnothing was written: import without --data to see the config", err)
	}
	var db *mosqdb.Database
	var security string
	if result.Database != "" {
		if db, err = readMosquittoDB(result.Database); err != nil {
			return nil, err
		}
	}
	if result.SecurityFile != "" {
		if security, err = textfile.Read(result.SecurityFile, auth.MaxFileSize); err != nil {
			return nil, fmt.Errorf("cannot read the dynamic security file: %w", err)
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	st, err := store.Open(filepath.Join(dir, node.BrokerStore), store.Options{})
	if err != nil {
		return nil, err
	}
	data := &importedData{Loaded: mosqdb.Loaded{Refused: []string{}}}
	if result.SecurityFile != "" {
		err = data.loadUsers(st, security, result)
	}
	if err == nil && db != nil {
		data.Loaded, err = db.Load(st, mosqdb.Options{Limits: cfg.Limits.Broker(), ListenerIDs: listenerIDsByPort(cfg), Bridges: result.BridgeSessions})
	}
	for _, refused := range data.Refused {
		result.Lost = append(result.Lost, mosqconf.Note{Place: result.Database, Directive: "persistence", Reason: refused})
	}
	return data, errors.Join(err, st.Close())
}

func readMosquittoDB(path string) (*mosqdb.Database, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read Mosquitto's database, which it writes when it stops: %w", err)
	}
	db, err := mosqdb.Parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; nothing was written: use an earlier copy, or leave out --data", path, err)
	}
	return db, nil
}

func (d *importedData) loadUsers(st *store.Store, text string, result *mosqconf.Result) error {
	users, err := dynsec.Import(st, text)
	if err != nil {
		return fmt.Errorf("%s: %w", result.SecurityFile, err)
	}
	d.Users, d.Groups, d.Roles = users.Users, users.Groups, users.Roles
	result.Advice = append(result.Advice, users.Notes...)
	return nil
}

func listenerIDsByPort(cfg *config.Config) map[uint16]string {
	ids := map[uint16]string{}
	for _, l := range cfg.Listen.Clients() {
		if address, err := netip.ParseAddrPort(l.Address); err == nil {
			ids[address.Port()] = l.ID()
		}
	}
	return ids
}

func (d *importedData) lines() []string {
	if d == nil {
		return nil
	}
	return []string{
		fmt.Sprintf("%d retained messages, %d sessions, %d subscriptions, %d queued messages", d.Retained, d.Sessions, d.Subscriptions, d.Queued),
		fmt.Sprintf("%d users, %d groups, %d roles", d.Users, d.Groups, d.Roles),
	}
}
