package api

// This file serves the directory and the genesis file.

import (
	"net/http"

	"github.com/waybill-broker/waybill/internal/web/call"
)

func (h *handlers) getNetwork(w http.ResponseWriter, _ *http.Request, _ *call.Caller) error {
	network, err := h.service.Network()
	if err != nil {
		return err
	}
	return call.JSON(w, http.StatusOK, network)
}

func (h *handlers) getGenesis(w http.ResponseWriter, _ *http.Request, _ *call.Caller) error {
	return writeRawJSON(w, http.StatusOK, h.service.GenesisFile())
}
