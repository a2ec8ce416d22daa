package call

import (
	"net/http"

	"github.com/waybill-broker/waybill/internal/geo"
)

// Within reads that parameter. It is nil, which holds everything, if it was not given.
func Within(r *http.Request, atlas *geo.Atlas) (*geo.Fence, error) {
	if !r.URL.Query().Has("within") {
		return nil, nil
	}
	fence, err := atlas.Fence(r.URL.Query().Get("within"))
	if err != nil {
		return nil, Refuse("invalid", "within: %v", err)
	}
	if fence.Moves() {
		return nil, Refuse("invalid", "within: a request has no location to be near; write circle:LAT,LON,METRES")
	}
	return fence, nil
}
