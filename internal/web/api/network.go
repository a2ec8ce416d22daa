package api

// This file reads the directory.

import (
	"net/http"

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
		Directory: *directory, Services: op.Services(actors),
		Actors: append([]op.ActorInfo{}, actors...), Models: append([]op.ModelInfo{}, models...), // never null
	})
}

func (l *Ledger) getGenesis(w http.ResponseWriter, _ *http.Request, _ *call.Caller) error {
	return writeRaw(w, http.StatusOK, l.Ledger.Identity().Genesis.File())
}
