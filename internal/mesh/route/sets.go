package route

// peerSet holds peers of one member. The zero value is empty.
type peerSet []uint64

func (s *peerSet) has(p *Peer) bool {
	return p.slot/64 < len(*s) && (*s)[p.slot/64]&(1<<(p.slot%64)) != 0
}

func (s *peerSet) add(p *Peer) {
	for p.slot/64 >= len(*s) {
		*s = append(*s, 0)
	}
	(*s)[p.slot/64] |= 1 << (p.slot % 64)
}

// remove takes out a peer that is in the set.
func (s *peerSet) remove(p *Peer) { (*s)[p.slot/64] &^= 1 << (p.slot % 64) }

// position is embedded by the items of a list, each of which is in one list at most.
type position struct{ at int }

func (p *position) index() *int { return &p.at }

// list is a slice from which an item is removed in constant time.
type list[T interface{ index() *int }] []T

func (l *list[T]) add(item T) {
	*item.index() = len(*l)
	*l = append(*l, item)
}

func (l *list[T]) remove(item T) {
	items, at, last := *l, *item.index(), len(*l)-1
	items[at] = items[last]
	*items[at].index() = at
	clear(items[last:])
	*l = items[:last]
}
