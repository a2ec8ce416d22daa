package call

// This file reads the bodies of requests, and writes those of responses.

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
)

// ReadBody reads a request's body of at most limit bytes.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	tooLarge := Refuse("too_large", "the body is over the limit of %d bytes: send less at a time", limit)
	if r.ContentLength > limit {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, tooLarge
	}
	if err != nil {
		return nil, Refuse("invalid", "the body did not arrive whole (%v): send it again", err)
	}
	return body, nil
}

// JSON writes a value as the response.
func JSON(w http.ResponseWriter, status int, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(encoded, '\n')) // It fails only if the caller has gone.
	return nil
}
