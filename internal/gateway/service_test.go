package gateway

import (
	"errors"
	"slices"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/query"
)

// listedRights allow exactly the topics that they list.
type listedRights struct{ read, write []string }

func (r listedRights) CanRead(topic string) bool       { return slices.Contains(r.read, topic) }
func (r listedRights) CanWrite(topic string) bool      { return slices.Contains(r.write, topic) }
func (r listedRights) CanSubscribe(filter string) bool { return r.CanRead(filter) }

func codeOf(err error) op.Code {
	if refusal, ok := errors.AsType[*op.Refusal](err); ok && refusal != nil {
		return refusal.Code
	}
	return ""
}

func TestWhoMaySubmitAnOp(t *testing.T) {
	user := &auth.Principal{User: "bob", Rights: listedRights{write: []string{"$asset/a/create"}}}
	admin := &auth.Principal{User: "ann", Roles: auth.Roles{Admin: true}, Rights: listedRights{}}
	withoutACL := &auth.Principal{}
	for _, c := range []struct {
		who     *auth.Principal
		name    op.Name
		subject string
		want    op.Code
	}{
		{user, op.Create, "a", ""},
		{user, op.Create, "b", op.Forbidden},
		{user, op.Close, "a", op.Forbidden},
		{user, machine.ChangeNode, "", ""},
		{user, machine.CastVote, "", op.Forbidden},
		{user, machine.Register, "bob", op.Forbidden},
		{admin, machine.CastVote, "", ""},
		{admin, op.Reassign, "a", op.Forbidden}, // A role gives no topics.
		{withoutACL, op.Create, "a", ""},
		{withoutACL, op.Create, "a\ufffe", op.Invalid}, // No MQTT subscriber could be sent its events.
		{withoutACL, op.Close, "a\ufffe", ""},
		{withoutACL, machine.PutModel, "order", op.Forbidden},
	} {
		if got := codeOf(authorizeOp(c.who, c.name, c.subject)); got != c.want {
			t.Errorf("%s of %q by %q: got %q, want %q", c.name, c.subject, c.who.User, got, c.want)
		}
	}
}

// The service has no ledger here, so a method that read before it checked would panic.
func TestEveryReadOfAnAssetIsCheckedFirst(t *testing.T) {
	s, filter := &Service{}, query.EventFilter{Asset: "a"}
	statesOnly := &auth.Principal{Rights: listedRights{read: []string{"$asset/a/state"}}}
	eventsOnly := &auth.Principal{Rights: listedRights{read: []string{"$asset/a/events"}}}
	errs := map[string]error{}
	_, errs["Asset"] = s.Asset(eventsOnly, "a")
	_, errs["AssetVersion"] = s.AssetVersion(eventsOnly, "a", 1)
	_, errs["AssetAt"] = s.AssetAt(eventsOnly, "a", 1)
	_, errs["StateReceipt"] = s.StateReceipt(t.Context(), eventsOnly, "a")
	_, errs["EventReceipt"] = s.EventReceipt(t.Context(), statesOnly, "a", 1)
	_, errs["History"] = s.History(statesOnly, filter, Page{})
	_, errs["ListEvents"] = s.ListEvents(statesOnly, filter, Page{})
	_, errs["Follow"] = s.Follow(statesOnly, filter, 0)
	_, _, errs["OpenFile"] = s.OpenFile(t.Context(), statesOnly, "a", "note", 0)
	for method, err := range errs {
		if codeOf(err) != op.Forbidden {
			t.Errorf("%s: got %v, want %q", method, err, op.Forbidden)
		}
	}
}

func TestAnotherActorsOutcomeIsRedacted(t *testing.T) {
	committed := ledger.Outcome{Event: []byte(`{"asset":"a","op":"create"}`)}
	for _, rights := range []listedRights{{read: []string{"$asset/a/events"}}, {write: []string{"$asset/a/create"}}} {
		assert.DeepEqual(t, assert.Must(redactOutcome(&auth.Principal{Rights: rights}, committed)), committed)
	}
	stranger := &auth.Principal{Rights: listedRights{read: []string{"$asset/a/state"}}}
	_, err := redactOutcome(stranger, committed)
	assert.Equal(t, codeOf(err), op.Forbidden)

	refused := assert.Must(redactOutcome(stranger, ledger.Outcome{Code: op.NotHolder, Detail: "m2/carol holds it"}))
	assert.Equal(t, refused.Code, op.NotHolder)
	assert.Equal(t, refused.Detail, "ask as that actor, or submit the op again, for the reason")
}
