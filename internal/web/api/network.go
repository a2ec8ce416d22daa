package api

// This file reads the directory.

import (
	"maps"
	"net/http"
	"slices"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/web/call"
)

func (l *Ledger) getNetwork(w http.ResponseWriter, _ *http.Request, _ *call.Caller) error {
	actors, err := l.Ledger.Actors()
	if err != nil {
		return err
	}
	models, err := l.Ledger.Models()
	if err != nil {
		return err
	}
	directory, _ := l.Ledger.Directory()
	return call.JSON(w, http.StatusOK, client.Network{
		Directory: *directory, Services: services(actors),
		Actors: append([]op.ActorInfo{}, actors...), Models: append([]op.ModelInfo{}, models...), // never null
	})
}

func (l *Ledger) getGenesis(w http.ResponseWriter, _ *http.Request, _ *call.Caller) error {
	return writeRaw(w, http.StatusOK, l.Ledger.Identity().Genesis.File())
}

// services lists the services that these actors provide, by name.
func services(actors []op.ActorInfo) []op.Service {
	providers := map[op.Addressee][]op.Actor{}
	for _, info := range actors {
		for _, name := range info.Services {
			service := op.ServiceOf(info.Actor.Member(), name)
			providers[service] = append(providers[service], info.Actor)
		}
	}
	list := []op.Service{}
	for _, service := range slices.Sorted(maps.Keys(providers)) {
		list = append(list, op.Service{Service: service, Actors: providers[service]})
	}
	return list
}
