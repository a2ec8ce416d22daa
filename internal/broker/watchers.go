package broker

import (
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// Watch adds a Watcher, after any that is already there.
func (s *Seams) Watch(w Watcher) {
	if s.Watcher != nil {
		w = bothWatchers{s.Watcher, w}
	}
	s.Watcher = w
}

type bothWatchers struct{ first, second Watcher }

func (w bothWatchers) Subscribed(tx *store.Tx, interest *mqtt.Interest) {
	w.first.Subscribed(tx, interest)
	w.second.Subscribed(tx, interest)
}

func (w bothWatchers) Unsubscribed(tx *store.Tx, interest *mqtt.Interest) {
	w.first.Unsubscribed(tx, interest)
	w.second.Unsubscribed(tx, interest)
}

func (w bothWatchers) GroupOnline(tx *store.Tx, group string, online bool) {
	w.first.GroupOnline(tx, group, online)
	w.second.GroupOnline(tx, group, online)
}
