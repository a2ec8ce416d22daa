package gateway

// This file holds the service's methods that attach and read files, and that disclose private data in a receipt.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
	"github.com/waybill-broker/waybill/internal/private"
)

// ErrNotFetched is the error for content that this node's member may read, and that no reader's node has sent yet.
var ErrNotFetched = errors.New("this node has not been able to fetch it from another reader's node yet")

// Attachment is a file on its way to an asset.
type Attachment struct {
	Asset, Name string
	Content     io.Reader
	Size        int64 // -1 if it is not known

	// Signed is a signed update that names the file, with its op.Secrets. If it is empty, the node writes the update from the
	// other fields.
	Signed    string
	Readers   []string
	Type      string
	OpID      string
	IfVersion *uint64
}

// PrepareFile stores a file, and returns the update that attaches it. Call release once that has been submitted, or has not.
// It refuses all that it can before it reads the content.
func (s *Service) PrepareFile(who *auth.Principal, a Attachment) (_ AuthorizedOp, release func(), _ error) {
	if a.Size > op.MaxFileBytes {
		return AuthorizedOp{}, nil, private.RefuseTooLarge()
	}
	placeholder, err := a.placeholder()
	if err != nil {
		return AuthorizedOp{}, nil, err
	}
	if _, refusal := s.prepareUpload(who, a, placeholder); refusal != nil {
		return AuthorizedOp{}, nil, refusal
	}
	upload, err := s.vault.Receive(a.Content, placeholder.Salt)
	if err != nil {
		return AuthorizedOp{}, nil, err
	}
	authorized, refusal := s.prepareUpload(who, a, upload)
	if refusal != nil {
		upload.Release()
		return AuthorizedOp{}, nil, refusal
	}
	return authorized, upload.Release, nil
}

// placeholder stands in for the file until it has been received.
func (a Attachment) placeholder() (*private.Upload, error) {
	u := &private.Upload{Item: private.Item{Salt: op.NewSalt(), Ref: private.Ref{Digest: op.NewSalt()}}}
	if err := cmp.Or(op.CheckID(a.Asset), op.CheckPrivateName(a.Name)); err != nil || a.Signed == "" {
		return u, err
	}
	jws, secrets, refusal := cutSecrets([]byte(a.Signed))
	if refusal != nil {
		return nil, refusal
	}
	signed, refusal := parse.JWS(jws)
	if refusal != nil {
		return nil, refusal
	}
	u.Salt, u.Digest, u.Size = secrets.Files[a.Name].Salt, signed.Files[a.Name].Digest, signed.Files[a.Name].Size
	return u, nil
}

func (s *Service) prepareUpload(who *auth.Principal, a Attachment, upload *private.Upload) (AuthorizedOp, *op.Refusal) {
	upload.Name = a.Name
	body := []byte(a.Signed)
	if a.Signed == "" {
		file := op.Private{Digest: upload.Digest, Size: upload.Size, Type: a.Type, Readers: a.Readers}
		body, _ = json.Marshal(op.Body{OpID: a.OpID, IfVersion: a.IfVersion, Files: op.PrivateSet{a.Name: file}}) // It holds no raw JSON.
	}
	return s.Prepare(who, Request{Op: op.Update, Subject: a.Asset, Body: body, AssignOpID: true, upload: upload})
}

// OpenFile reads a file as it is at a version of its asset, or at the latest for 0. It waits for the node to fetch it
// until ctx ends. The file of an update that waits is found at the version which that update made.
func (s *Service) OpenFile(ctx context.Context, who *auth.Principal, id, name string, version uint64) (io.ReadCloser, op.Private, error) {
	if err := authorizePrivate(who, id, name); err != nil {
		return nil, op.Private{}, err
	}
	record, err := s.ledger.Asset(id)
	if version != 0 && err == nil {
		record, err = s.ledger.AssetVersion(id, version)
	}
	var a op.Asset
	if err == nil {
		err = json.Unmarshal(record.State, &a)
	}
	if err != nil {
		return nil, op.Private{}, err
	}
	p, found := a.Files[name]
	if a.Pending != nil && a.Pending.Files[name].Writer != "" && (!found || version != 0) {
		p, found = a.Pending.Files[name], true
	}
	if !found {
		return nil, p, op.Refuse(op.NotFound, "%s has no file %s", canon.Quote(id), canon.Quote(name))
	}
	it, err := s.awaitContent(ctx, private.RefOf(private.File, id, name, p), p)
	if err != nil {
		return nil, p, err
	}
	file, err := s.vault.Open(it)
	p.Size = it.Size
	return file, p, err
}

func authorizePrivate(who *auth.Principal, id, name string) error {
	if err := op.CheckPrivateName(name); err != nil {
		return err
	}
	return authorizeRead(who, id, func(id string) string { return privateTopic(id, name) })
}

// awaitContent returns an entry's content, and waits for it until ctx ends.
func (s *Service) awaitContent(ctx context.Context, ref private.Ref, p op.Private) (*private.Item, error) {
	erasedAt, err := s.ledger.ErasedAt(ref.Series())
	switch {
	case err != nil:
		return nil, err
	case p.Seq < erasedAt:
		return nil, op.Refuse(op.Erased, "%s has erased %s", p.Writer, canon.Quote(ref.Name))
	case !slices.Contains(p.Readers, s.member):
		return nil, op.Refuse(op.Forbidden, "this node belongs to %s, and only %s may read %s: ask a reader's node",
			s.member, strings.Join(p.Readers, ", "), canon.Quote(ref.Name))
	}
	it, err := s.vault.Await(ctx, ref, p.Seq)
	if err == nil && !it.HasContent() {
		err = ErrNotFetched
	}
	return it, err
}

// Disclose adds to the receipt of an event or a state one of its private values, or else the salt of its file of that name.
func (s *Service) Disclose(ctx context.Context, who *auth.Principal, r *receipt.Receipt, name string) error {
	if err := authorizePrivate(who, r.Asset, name); err != nil {
		return err
	}
	var entries private.Entries
	if proven := slices.Concat(r.Event, r.State); len(proven) > 0 {
		if err := json.Unmarshal(proven, &entries); err != nil {
			return err
		}
	}
	kind, p := private.Value, entries.Private[name]
	if p.Writer == "" {
		kind, p = private.File, entries.Files[name]
	}
	if p.Writer == "" {
		return op.Refuse(op.NotFound, "what the receipt proves has no private value or file %s: ask for the version that wrote it", canon.Quote(name))
	}
	if p.Erased {
		return op.Refuse(op.Erased, "%s has erased %s", p.Writer, canon.Quote(name))
	}
	it, err := s.awaitContent(ctx, private.RefOf(kind, r.Asset, name, p), p)
	if err != nil {
		return err
	}
	r.Disclosed = &receipt.Disclosure{Name: name, Secret: op.Secret{Salt: it.Salt}}
	if kind == private.Value {
		r.Disclosed.Value = it.Content
	}
	return nil
}
