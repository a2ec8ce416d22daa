package call

// This file reads the bodies of requests, and writes those of responses.

import (
	"bytes"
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

// ReadJSON decodes a request's body of at most limit bytes into a struct. A field that the struct lacks is refused.
func ReadJSON[T any](w http.ResponseWriter, r *http.Request, limit int64, into *T) error {
	body, err := ReadBody(w, r, limit)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(into); err == nil && decoder.More() {
		err = errors.New("more follows the object")
	}
	if err != nil {
		return Refuse("invalid", "the body is not the JSON object that this route takes (%.200v): /openapi.json describes it", err)
	}
	return nil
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
