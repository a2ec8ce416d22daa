package node

// This file wires POST /v1/forget, and holds the erasers of the parts that keep something about users.

import (
	"context"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/private/forget"
	"github.com/waybill-broker/waybill/internal/sys/durable"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// maxForgetBytes leaves room for the order in one request to a sibling.
const maxForgetBytes = 8 << 10

// onForget has forget call a part's eraser. Call it while the part is opened or started.
func (n *Node) onForget(erase forget.Eraser) {
	n.private.erasers.mu.Lock()
	defer n.private.erasers.mu.Unlock()
	n.private.erasers.list = append(n.private.erasers.list, erase)
}

// erasers are those that the parts have registered. An order from the last run may be resumed before all have started.
type erasers struct {
	mu   sync.Mutex
	list []forget.Eraser
}

func (e *erasers) erase(ctx context.Context, user string, result *forget.Result) (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, erase := range e.list {
		err = errors.Join(err, erase(ctx, user, result))
	}
	return err
}

func (n *Node) startForgetting() {
	// Sessions go first, since the end of a login would publish their wills. The audit trail records all the rest.
	all := []forget.Eraser{n.forgetRoaming, n.forgetSessions, n.forgetLogin, n.private.erasers.erase, n.forgetAlias, n.findInFiles, n.forgetRecords}
	forgetter := forget.New(forget.Options{Store: n.store, Node: n.name, Siblings: n.mesh, Erasers: all, Purge: n.purgeOtherStores, Log: n.log})
	n.mesh.HandleSiblings(forget.Service, forgetter.Serve)
	n.run(forgetter.Run)
	n.web.Handle(call.Route{Pattern: "POST /v1/forget", Access: call.Admin, Handle: func(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
		user, err := n.readUserToForget(w, r)
		if err != nil {
			return err
		}
		report, err := forgetter.Forget(r.Context(), user)
		if r.Context().Err() != nil {
			return call.Refuse("unavailable", "the request was interrupted, and the node will finish the erasure by itself")
		}
		if err != nil {
			return err
		}
		return call.JSON(w, http.StatusOK, report)
	}})
}

// readUserToForget accepts NAME and MEMBER/NAME. An empty name would stand for every anonymous client and for every
// retained message whose publisher is not known.
func (n *Node) readUserToForget(w http.ResponseWriter, r *http.Request) (string, error) {
	body, err := call.ReadBody(w, r, maxForgetBytes)
	if err != nil {
		return "", err
	}
	order, err := canon.Decode[struct {
		User string `json:"user"`
	}](body)
	user := strings.TrimPrefix(order.User, n.member+"/")
	switch {
	case err != nil || order.User == "":
		return "", call.Refuse("invalid", `the body must be {"user": NAME}`)
	case user == "":
		return "", call.Refuse("invalid", "%q names a member but no user: add the user's name", order.User)
	case auth.IsReserved(user):
		return "", call.Refuse("invalid", "%q belongs to the node, not to a person: to empty its queue, run waybill client purge", user)
	}
	return user, nil
}

func (n *Node) forgetSessions(_ context.Context, user string, result *forget.Result) error {
	forgotten := n.broker.ForgetUser(user)
	result.Count("sessions", forgotten.Sessions)
	result.Count("queued_messages", forgotten.Queued)
	result.Count("wills", forgotten.Wills)
	result.Count("locations", forgotten.Locations)
	result.Count("retained_messages", forgotten.Retained)
	if forgotten.NamedInTopic > 0 && result.Last {
		result.Leave("retained", "%d retained messages have the name in their topics, and were sent by others or under the first release: "+
			"delete them if they are the user's", forgotten.NamedInTopic)
	}
	return nil
}

func (n *Node) forgetLogin(_ context.Context, user string, result *forget.Result) error {
	return n.users.Update(func(tx *managed.Tx) error {
		if n.users.User(user) != nil {
			tx.DeleteUser(user)
			result.Count("logins", 1)
		}
		if ban := (managed.Ban{User: user}); n.users.Ban(ban) != nil {
			tx.DeleteBan(ban)
			result.Count("bans", 1)
		}
		return nil
	})
}

func (n *Node) forgetAlias(_ context.Context, user string, result *forget.Result) error {
	for _, name := range n.private.aliases.Forget(user) {
		result.Count("aliases", 1)
		result.Leave("alias", "%s/%s stays in the ledger, and nothing leads from it to the user: reassign what it holds, and revoke it if it has a key",
			n.member, name)
	}
	if waiting := n.ledger.Status().Waiting; waiting > 0 && result.Last {
		result.Leave("journal", "some ops have not committed yet, and any that the user sent still holds the name: run waybill forget again when they have")
	}
	return nil
}

// findInFiles reports the files that the operator keeps, and that name the user.
func (n *Node) findInFiles(_ context.Context, user string, result *forget.Result) error {
	cfg := n.cfg
	kinds := map[string]string{cfg.Auth.PasswordFile: "password_file", cfg.Auth.ACLFile: "acl_file", config.FileName: "config"}
	for _, l := range cfg.Listen.Clients() {
		kinds[l.PasswordFile], kinds[l.ACLFile] = "password_file", "acl_file"
	}
	for path, what := range kinds {
		content, _ := os.ReadFile(cfg.Path(path)) // A file that cannot be read or decoded is not in use.
		if text, _ := textfile.Clean(content); strings.Contains(text, user) {
			result.Leave(what, "%s has the name: remove it, and run waybill reload", cfg.Path(path))
		}
	}
	if archive := cfg.Path(ledger.ArchiveDir); durable.Exists(archive) {
		result.Leave("archive", "%s holds data from before a restore or a join: delete it", archive)
	}
	return nil
}

func (n *Node) forgetRecords(ctx context.Context, user string, result *forget.Result) error {
	if !result.Last { // Until then, records that name the user are still being written.
		return nil
	}
	if n.audit.recorder == nil {
		if trail := n.cfg.Path(AuditStore); durable.Exists(trail) {
			result.Leave("audit", "the audit trail is turned off, and %s was not opened: delete it, or turn it on and run waybill forget again", trail)
		}
		return nil
	}
	found, err := n.audit.recorder.Forget(ctx, user)
	if found.Erased {
		result.Count("audit_names", 1)
	}
	if found.InClear {
		result.Leave("audit", "audit records that the first release wrote name the user, and stay until audit.max_age or audit.max_size trims them")
	}
	return err
}

func (n *Node) purgeOtherStores(ctx context.Context) error {
	err := n.ledger.PurgeResults(ctx)
	if n.audit.store != nil {
		err = errors.Join(err, n.audit.store.Purge(ctx))
	}
	return err
}
