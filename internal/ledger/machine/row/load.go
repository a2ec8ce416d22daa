package row

// Load is what a container holds, at all levels. It bounds the work of moving the container.
//
//	assets (8 bytes) | bytes (8 bytes)
type Load struct{ Assets, Bytes int }

// Plus is the sum of two loads.
func (l Load) Plus(other Load) Load { return Load{l.Assets + other.Assets, l.Bytes + other.Bytes} }

// Minus is the difference of two loads.
func (l Load) Minus(other Load) Load { return Load{l.Assets - other.Assets, l.Bytes - other.Bytes} }

// GetLoad reads an asset's load, which is zero if it contains nothing.
func GetLoad(r Reader, id string) Load {
	value := r.Get(Loads.Key().Text(id))
	return Load{Assets: int(Number(value)), Bytes: int(Number(value[min(len(value), 8):]))}
}

// SetLoad writes what GetLoad reads.
func SetLoad(w Writer, id string, l Load) {
	if l == (Load{}) {
		w.Delete(Loads.Key().Text(id))
		return
	}
	w.Set(Loads.Key().Text(id), Key{}.Number(uint64(l.Assets)).Number(uint64(l.Bytes)))
}
