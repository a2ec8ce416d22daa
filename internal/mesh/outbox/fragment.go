package outbox

// Fragment is a parcel, or part of one. In an outbox it takes the place of an Envelope:
//
//	kind     1 byte: 3 the last fragment of a parcel, 4 any other
//	content  the rest
type Fragment struct {
	Content []byte
	More    bool
}

const (
	kindLastFragment = 3
	kindFragment     = 4
)

// Append appends the encoded fragment to b.
func (f Fragment) Append(b []byte) []byte {
	kind := byte(kindLastFragment)
	if f.More {
		kind = kindFragment
	}
	return append(append(b, kind), f.Content...)
}

// DecodeFragment returns the fragment in a record of an outbox, which points into it, or nil if it holds none.
func DecodeFragment(b []byte) *Fragment {
	if len(b) == 0 || b[0] != kindLastFragment && b[0] != kindFragment {
		return nil
	}
	return &Fragment{Content: b[1:], More: b[0] == kindFragment}
}
