package gateway

// This file takes out of an op what must not reach the ledger: private values, and the names of users who have aliases.

import (
	"bytes"
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/ledger/machine/asset"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
	"github.com/waybill-broker/waybill/internal/private"
	"github.com/waybill-broker/waybill/internal/private/alias"
	"github.com/waybill-broker/waybill/internal/store"
)

// draft is an op on its way to the ledger, with what has been taken out of it.
type draft struct {
	ledger.Request
	secrets op.Secrets
	aliases []alias.Entry // that it uses
	opID    string        // if the body has been read
}

// prepareConcealed is Ledger.Prepare for an op as a client sent it. The result stages what was taken out.
func (s *Service) prepareConcealed(who *auth.Principal, r Request) (ledger.Prepared, *op.Refusal) {
	d := &draft{Request: ledger.Request{Op: r.Op, Subject: r.Subject, Body: r.Body, Reply: r.returnAddress, User: who.User, Admin: who.IsAdmin()}}
	signed := parse.IsJWS(r.Body)
	var refusal *op.Refusal
	if signed {
		d.Body, d.secrets, refusal = cutSecrets(r.Body)
	} else {
		refusal = s.concealBody(d)
	}
	if refusal == nil {
		refusal = s.concealUser(d, signed)
	}
	if refusal != nil {
		return ledger.Prepared{OpID: d.opID}, refusal
	}
	p, refusal := s.ledger.Prepare(d.Request)
	if refusal == nil {
		refusal = s.checkSignedNames(p.Addressees)
	}
	var items []*private.Item
	if refusal == nil && p.Op != op.Erase {
		items, refusal = s.contentOf(&p, d.secrets, r.upload)
	}
	if len(items)+len(d.aliases) > 0 {
		aliases := d.aliases
		p.Stage = func(batch *store.Batch, ticket ledger.Ticket) {
			for _, it := range items {
				s.vault.Stage(batch, ticket, it)
			}
			for _, e := range aliases {
				s.aliases.Save(batch, e)
			}
		}
	}
	return p, refusal
}

// cutSecrets separates a signed op from the op.Secrets behind it.
func cutSecrets(body []byte) (jws []byte, secrets op.Secrets, _ *op.Refusal) {
	jws, trailer, found := bytes.Cut(canon.Trim(body), []byte(op.SecretsMark))
	if !found {
		return body, secrets, nil
	}
	if len(body) > op.MaxSignedBytes {
		return nil, secrets, op.Refuse(op.TooLarge, "the signed op has %d bytes and the limit is %d: attach a large value as a file", len(body), op.MaxSignedBytes)
	}
	text, err := base64.RawURLEncoding.AppendDecode(nil, trailer)
	if err == nil {
		secrets, err = canon.Decode[op.Secrets](text)
	}
	if err != nil {
		return nil, secrets, op.Refuse(op.Invalid, `after %s must come {"private":{NAME:{"salt":HEX,"value":JSON}}}, in base64url without padding`, op.SecretsMark)
	}
	return jws, secrets, nil
}

// concealBody puts digests in the place of values, and aliases in the place of names. It leaves a body that it cannot
// read to the ledger, which refuses it.
func (s *Service) concealBody(d *draft) *op.Refusal {
	escaped := bytes.Contains(d.Body, []byte(`\`))
	mayHaveValues := (d.Op == op.Create || d.Op == op.Update) && (escaped || bytes.Contains(d.Body, []byte(`"private"`)))
	mayHaveNames := s.aliases.InUse() && (escaped || bytes.Contains(d.Body, []byte(`"`+s.member+`/`)))
	if !mayHaveValues && !mayHaveNames {
		return nil
	}
	object, refusal := parse.Object(d.Body)
	if refusal != nil {
		return nil
	}
	d.opID, _ = parse.OpID(object) // The ledger refuses a bad one.
	for i := 0; i < len(object.Items) && refusal == nil; i++ {
		field := &object.Items[i]
		if field.Name == op.PrivateField && field.Kind != canon.Null && mayHaveValues {
			refusal = d.concealValues(field)
		} else if mayHaveNames {
			refusal = s.concealNames(d, field)
		}
	}
	d.Body = object.JSON()
	return refusal
}

func (d *draft) concealValues(field *canon.Value) *op.Refusal {
	values, refusal := parse.PrivateValues(*field)
	if refusal != nil {
		return refusal
	}
	d.secrets.Private = map[string]op.Secret{}
	for i, item := range field.Items {
		p := values[item.Name]
		if p.Value == nil {
			return op.Refuse(op.Invalid, "private.%s needs its value", item.Name)
		}
		if p.Salt == (op.Hash{}) {
			p.Salt = op.NewSalt()
		}
		if p.Digest == (op.Hash{}) {
			p.Digest, _ = op.ValueDigest(p.Salt, p.Value) // The value has been parsed.
		}
		d.secrets.Private[item.Name] = op.Secret{Salt: p.Salt, Value: p.Value}
		field.Items[i] = item.Without("value", "salt").With("digest", p.Digest.String())
	}
	return nil
}

// contentOf checks that the node has the content of each digest in an op, and may keep it.
func (s *Service) contentOf(p *ledger.Prepared, secrets op.Secrets, upload *private.Upload) (items []*private.Item, _ *op.Refusal) {
	writer := p.Actor.Member()
	for _, name := range p.Private.Names() {
		entry, secret := p.Private[name], secrets.Private[name]
		if secret.Value == nil {
			return nil, op.Refuse(op.Invalid, "private.%s needs its value: send that and its salt after the JWS and a %s", name, op.SecretsMark)
		}
		value, err := canon.Parse(secret.Value, op.MaxDepth)
		content := value.JSON()
		if digest, _ := op.ValueDigest(secret.Salt, content); err != nil || digest != entry.Digest {
			return nil, op.Refuse(op.DigestMismatch, "private.%s: the value and the salt do not match the digest", name)
		}
		if len(content) > op.MaxBodyBytes {
			return nil, op.Refuse(op.TooLarge, "private.%s has %d bytes and the limit is %d: attach it as a file", name, len(content), op.MaxBodyBytes)
		}
		ref := private.Ref{Kind: private.Value, Asset: p.Subject, Name: name, Writer: writer, Digest: entry.Digest}
		items = append(items, &private.Item{Ref: ref, Salt: secret.Salt, Content: content})
	}
	for name, entry := range p.Files {
		switch {
		case upload == nil || upload.Name != name:
			return nil, op.Refuse(op.Invalid, "send the file %s to PUT /v1/assets/ID/files/NAME", canon.Quote(name))
		case upload.Digest != entry.Digest || upload.Size != entry.Size:
			return nil, op.Refuse(op.DigestMismatch, "files.%s: the file does not match its digest and its size: sign it again", name)
		}
		it := upload.Item
		it.Asset, it.Writer = p.Subject, writer
		items = append(items, &it)
	}
	if upload != nil && len(p.Files) == 0 {
		return nil, op.Refuse(op.Invalid, "the signed op does not name the file in files")
	}
	if refusal := s.checkReaders(p.Private, writer); refusal != nil {
		return nil, refusal
	}
	return items, s.checkReaders(p.Files, writer)
}

// checkReaders refuses an unknown reader, and content that this node's own member may not read.
func (s *Service) checkReaders(set op.PrivateSet, writer string) *op.Refusal {
	if len(set) == 0 {
		return nil
	}
	for name, p := range set {
		if writer != s.member && !slices.Contains(p.Readers, s.member) {
			return op.Refuse(op.Forbidden, "%s is not a reader of %s: send the op to a node of %s, or of a reader", s.member, canon.Quote(name), writer)
		}
	}
	directory, _ := s.ledger.Directory()
	return asset.CheckReaders(set, func(member string) bool { return directory.Member(member) != nil })
}

// checkRetry turns the outcome of a retry into a refusal if it had other private content than the first try.
func (s *Service) checkRetry(ctx context.Context, outcome *ledger.Outcome) {
	if !private.MayHaveEntries(outcome.Event) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	if conflicts, _ := s.vault.Conflicts(ctx, outcome.Ticket, outcome.Event); conflicts { // If it cannot tell, the ledger's answer stands.
		outcome.Event, outcome.Code = nil, op.OpIDConflict
		outcome.Detail = "this op_id was used for another private value or file within the last day: choose a new one"
	}
}

// ownUser returns the user in an addressee that names an actor of this member.
func (s *Service) ownUser(addressee string) (user string, ok bool) {
	member, user, _ := strings.Cut(addressee, "/")
	return user, member == s.member && op.Actor(addressee).Check() == nil
}
