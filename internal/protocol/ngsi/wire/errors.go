// Package wire reads and writes the formats of NGSI-v2: entities, queries, subscriptions, notifications and
// registrations. What it refuses, it refuses with the status and the error name that Orion gives.
package wire

import (
	"fmt"
	"net/http"

	"github.com/waybill-broker/waybill/internal/entity/value"
)

// Name is the name of an error, on which clients rely.
type Name string

// The names of errors.
const (
	BadRequest            Name = "BadRequest"
	ParseError            Name = "ParseError"
	Unauthorized          Name = "Unauthorized"
	Forbidden             Name = "Forbidden"
	NotFound              Name = "NotFound"
	MethodNotAllowed      Name = "MethodNotAllowed"
	NotAcceptable         Name = "NotAcceptable"
	TooManyResults        Name = "TooManyResults"
	ContentLengthRequired Name = "ContentLengthRequired"
	RequestEntityTooLarge Name = "RequestEntityTooLarge"
	NoResourcesAvailable  Name = "NoResourcesAvailable"
	UnsupportedMediaType  Name = "UnsupportedMediaType"
	Unprocessable         Name = "Unprocessable"
	PartialUpdate         Name = "PartialUpdate"
	TooManyRequests       Name = "TooManyRequests"
	InternalServerError   Name = "InternalServerError"
	NotImplemented        Name = "NotImplemented"
	ServiceUnavailable    Name = "ServiceUnavailable"
)

func (n Name) status() int {
	switch n {
	case BadRequest, ParseError:
		return http.StatusBadRequest
	case Unauthorized:
		return http.StatusUnauthorized
	case Forbidden:
		return http.StatusForbidden
	case NotFound:
		return http.StatusNotFound
	case MethodNotAllowed:
		return http.StatusMethodNotAllowed
	case NotAcceptable:
		return http.StatusNotAcceptable
	case TooManyResults:
		return http.StatusConflict
	case ContentLengthRequired:
		return http.StatusLengthRequired
	case RequestEntityTooLarge, NoResourcesAvailable:
		return http.StatusRequestEntityTooLarge
	case UnsupportedMediaType:
		return http.StatusUnsupportedMediaType
	case Unprocessable, PartialUpdate:
		return http.StatusUnprocessableEntity
	case TooManyRequests:
		return http.StatusTooManyRequests
	case NotImplemented:
		return http.StatusNotImplemented
	case ServiceUnavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

// Error is an error response.
type Error struct {
	Status      int
	Name        Name
	Description string
}

// Errorf makes the error of a name, with that name's usual status.
func Errorf(name Name, format string, args ...any) *Error {
	return &Error{Status: name.status(), Name: name, Description: fmt.Sprintf(format, args...)}
}

// Invalid makes a BadRequest.
func Invalid(format string, args ...any) error { return Errorf(BadRequest, format, args...) }

func (e *Error) Error() string { return e.Description }

// Append appends the body of the response.
func (e *Error) Append(b []byte) []byte {
	b = value.AppendString(append(b, `{"error":`...), string(e.Name))
	return append(value.AppendString(append(b, `,"description":`...), e.Description), '}')
}
