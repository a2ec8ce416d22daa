package gateway

// This file translates between the names of this member's users and their aliases on the ledger.

import (
	"bytes"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/private/alias"
)

// toAlias returns an addressee as the ledger knows it, which is its alias if it is a user that has one.
func (s *Service) toAlias(addressee string) string {
	if user, own := s.ownUser(addressee); own {
		if e, found, _ := s.aliases.Of(user); found {
			return s.member + "/" + e.Alias
		}
	}
	return addressee
}

// fromAlias is the opposite of toAlias.
func (s *Service) fromAlias(addressee string) string {
	if name, own := s.ownUser(addressee); own && alias.IsAlias(name) {
		if user := s.aliases.User(name); user != "" {
			return s.member + "/" + user
		}
	}
	return addressee
}

// resolveAliases replaces the aliases among those whom an event asks to act, so that it goes to their users' inboxes.
func (s *Service) resolveAliases(r *query.Record) {
	for i, to := range r.Asks {
		r.Asks[i] = op.Addressee(s.fromAlias(string(to)))
	}
}

// replaceWithAlias replaces a user's name with its alias, if it is to have one.
func (s *Service) replaceWithAlias(d *draft, user *string) *op.Refusal {
	if op.Actor(s.member+"/"+*user).Check() != nil {
		return nil // The ledger refuses it.
	}
	e, found, refusal := s.aliases.Of(*user)
	if found {
		*user, d.aliases = e.Alias, append(d.aliases, e)
	}
	return refusal
}

// concealUser replaces who is logged in, and the user that an admin registers or revokes.
func (s *Service) concealUser(d *draft, signed bool) *op.Refusal {
	if alias.IsAlias(d.User) && !signed {
		return op.Refuse(op.Forbidden, "a user whose name has the form of an alias cannot act on the ledger: log in under another")
	}
	if !s.aliases.InUse() {
		return nil
	}
	if d.Op == machine.Register || d.Op == machine.Revoke {
		if refusal := s.replaceWithAlias(d, &d.Subject); refusal != nil {
			return refusal
		}
	}
	return s.replaceWithAlias(d, &d.User)
}

// concealNames replaces the addressees in a field of an op or a model. What users shape freely stays as it is.
func (s *Service) concealNames(d *draft, field *canon.Value) *op.Refusal {
	if slices.Contains([]string{"data", "message", "schema", "location", "op_id", "type", "state", "initial", "services", op.FilesField}, field.Name) {
		return nil
	}
	if user, own := s.ownUser(field.Text); own && field.Kind == canon.String {
		refusal := s.replaceWithAlias(d, &user)
		if d.Op == op.Export && field.Text != s.member+"/"+user {
			return op.Refuse(op.Invalid, "%s has an alias here, which the other network does not know: export to a member or a service", field.Text)
		}
		field.Text = s.member + "/" + user
		return refusal
	}
	for i := range field.Items {
		if refusal := s.concealNames(d, &field.Items[i]); refusal != nil {
			return refusal
		}
	}
	return nil
}

// checkSignedNames refuses a signed op that names a user who has an alias, because a node cannot change what is signed.
func (s *Service) checkSignedNames(named []op.Addressee) *op.Refusal {
	for _, name := range named {
		if s.toAlias(string(name)) != string(name) {
			return op.Refuse(op.Invalid, "%s has an alias, and a signed op goes into the ledger as it is: write the alias, from GET /v1/aliases", name)
		}
	}
	return nil
}

// aliasesIn returns the field that resolves this member's aliases in the JSON of an asset or an event.
func (s *Service) aliasesIn(text []byte) (field canon.Value) {
	field = canon.Value{Kind: canon.Object, Name: "aliases"}
	for start := []byte(`"` + s.member + "/" + alias.Prefix); ; {
		at := bytes.Index(text, start)
		if at < 0 {
			return field
		}
		var actor []byte
		actor, text, _ = bytes.Cut(text[at+1:], []byte(`"`))
		if user := s.fromAlias(string(actor)); user != string(actor) {
			field = field.With(string(actor), user)
		}
	}
}

// Alias is an actor on the ledger, and the user behind it.
type Alias struct {
	Alias op.Actor `json:"alias"`
	User  string   `json:"user"`
}

// Aliases lists this member's aliases for an admin or an auditor, and for anyone else only the caller's own.
func (s *Service) Aliases(who *auth.Principal) (aliases []Alias) {
	for _, e := range s.aliases.All() {
		if e.User != "" && (who.IsAuditor() || e.User == who.User) {
			aliases = append(aliases, Alias{op.Actor(s.member + "/" + e.Alias), e.User})
		}
	}
	return aliases
}
