package receipt

// Showing one private value or file to someone who is not its reader.

import (
	"errors"
	"fmt"
	"io"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Disclosure opens one digest of the event or the state that a receipt proves. Without a Value it is a file's.
type Disclosure struct {
	Name string `json:"name"`
	op.Secret
}

// entries are the private values and the files of what was proven.
func (p *Proven) entries() (values, files op.PrivateSet) {
	switch {
	case p.Event != nil:
		return p.Event.Private, p.Event.Files
	case p.State != nil:
		return p.State.Private, p.State.Files
	}
	return nil, nil
}

// disclose checks a value against its digest. A file is left to VerifyFile.
func (p *Proven) disclose(d *Disclosure) error {
	values, files := p.entries()
	matches := files[d.Name].Digest != op.Hash{}
	if d.Value != nil {
		digest, err := op.ValueDigest(d.Salt, d.Value)
		matches = err == nil && digest == values[d.Name].Digest
	}
	if !matches {
		return fmt.Errorf("what it discloses as %s does not match a digest that the validators signed", canon.Quote(d.Name))
	}
	p.Disclosed = d
	return nil
}

// VerifyFile checks that content is the file that the receipt discloses.
func (p *Proven) VerifyFile(content io.Reader) error {
	d := p.Disclosed
	if d == nil || d.Value != nil {
		return errors.New("the receipt discloses no file")
	}
	digest := op.NewFileDigest(d.Salt)
	if _, err := io.Copy(digest, content); err != nil {
		return err
	}
	if _, files := p.entries(); op.Hash(digest.Sum(nil)) != files[d.Name].Digest {
		return fmt.Errorf("it is not the file %s of %s", canon.Quote(d.Name), canon.Quote(p.Asset))
	}
	return nil
}
