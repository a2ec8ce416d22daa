package row

// The rows and the JSON of private values and files.

import (
	"bytes"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Writing names all the versions that one member wrote of a private value or a file.
type Writing struct {
	Asset  string
	Field  string // op.PrivateField or op.FilesField
	Name   string
	Writer string
}

// Key is that of the writing's row in Writings. There is one only if the asset alone may not show who wrote the name.
func (w Writing) Key() Key {
	return Writings.Key().Name(w.Asset).Name(w.Field).Name(w.Name).Text(w.Writer)
}

// ParseWriting reads a key of Writings, less its table.
func ParseWriting(rest []byte) (w Writing, ok bool) {
	parts := bytes.Split(rest, []byte{0})
	if len(parts) != 4 {
		return w, false
	}
	return Writing{string(parts[0]), string(parts[1]), string(parts[2]), string(parts[3])}, true
}

// private leaves out an empty set.
func (o object) private(field string, set op.PrivateSet) object {
	if len(set) == 0 {
		return o
	}
	o = o.name(field).open()
	for i, name := range set.Names() {
		if i > 0 {
			o = append(o, ',')
		}
		p := set[name]
		o = object(append(canon.AppendString(o, name), ':')).open()
		if p.Digest != (op.Hash{}) {
			o = append(o.text("digest", p.Digest.String()).name("readers"), '[')
			for _, reader := range p.Readers {
				o = append(canon.AppendString(o, reader), ',')
			}
			o[len(o)-1] = ']' // The writer is always among them.
		}
		if p.Size != 0 {
			o = o.number("size", uint64(p.Size))
		}
		o = o.optional("type", p.Type).text("writer", p.Writer).number("seq", p.Seq)
		if p.Erased {
			o = o.flag("erased", true)
		}
		o = o.close()
	}
	return o.close()
}
