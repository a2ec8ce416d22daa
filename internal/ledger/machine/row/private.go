package row

// The rows and the JSON of private values and files.

import (
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// PrivateSeries names all the versions that one member wrote of a private value or a file.
type PrivateSeries struct {
	Asset  string
	Field  string // op.PrivateField or op.FilesField
	Name   string
	Writer string
}

// Key is that of the series' row in PrivateWriters. There is one only if the asset alone may not show who wrote the name.
func (w PrivateSeries) Key() Key {
	return PrivateWriters.Key().Name(w.Asset).Name(w.Field).Name(w.Name).Text(w.Writer)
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
