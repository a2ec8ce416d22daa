package adminapi

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const maxBanBodySize = 16 << 10

func (a *API) listBans(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	page, err := call.PageParams(r)
	if err != nil {
		return err
	}
	bans := slices.DeleteFunc(a.Directory.Bans(time.Now()), func(ban *managed.Ban) bool { return ban.Subject() <= page.After })
	return writePage(w, page, bans, (*managed.Ban).Subject, func(ban *managed.Ban) managed.Ban { return *ban })
}

func (a *API) addBan(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	var ban managed.Ban
	if err := call.ReadJSON(w, r, maxBanBodySize, &ban); err != nil {
		return err
	}
	if err := ban.Normalize(); err != nil {
		return err
	}
	caller.Action = describeBan(ban)
	if !ban.Until.IsZero() {
		ban.Until = ban.Until.UTC()
		caller.Action += " until " + ban.Until.Format(time.RFC3339)
	}
	switch {
	case !ban.ActiveAt(time.Now()):
		return call.Refuse("invalid", "until has passed: give a later time, or leave it out for a ban without an end")
	case ban.User != "" && ban.User == caller.User:
		return call.Refuse("invalid", "you could not lift a ban of your own user: have another admin add it")
	}
	err := a.Directory.Update(func(tx *managed.Tx) error {
		tx.PutBan(ban)
		return nil
	})
	if err != nil {
		return err
	}
	return call.JSON(w, http.StatusOK, ban)
}

func (a *API) removeBan(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	query := r.URL.Query()
	subject := managed.Ban{Client: query.Get("client"), User: query.Get("user"), Address: query.Get("address")}
	if err := subject.Normalize(); err != nil {
		return err
	}
	caller.Action = describeBan(subject)
	return writeNoContent(w, a.Directory.Update(func(tx *managed.Tx) error {
		if a.Directory.Ban(subject) == nil {
			return call.Refuse("not_found", "the %s is not banned", subject.Subject())
		}
		tx.DeleteBan(subject)
		return nil
	}))
}

// describeBan is for the audit trail, which finds a name by its quotes so that it can be forgotten.
func describeBan(ban managed.Ban) string {
	switch {
	case ban.Client != "":
		return fmt.Sprintf("client %q", ban.Client)
	case ban.User != "":
		return fmt.Sprintf("user %q", ban.User)
	default:
		return ban.Subject()
	}
}
