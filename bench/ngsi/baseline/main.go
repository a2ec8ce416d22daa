// Baseline is what the NGSI suite compares Waybill with: an HTTP server that only decodes the JSON of each request.
package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
)

func main() {
	log.Fatal(http.ListenAndServe(os.Args[1], http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var entity map[string]any // An entity's attributes are not known beforehand.
		if err := json.NewDecoder(r.Body).Decode(&entity); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	})))
}
