package api

// This file takes and serves the files of assets, and lists aliases.

import (
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/gateway"
	"github.com/waybill-broker/waybill/internal/private"
	"github.com/waybill-broker/waybill/internal/web/call"
)

const (
	// signedOpHeader carries the signed update that attaches the file in the request's body.
	signedOpHeader = "Waybill-Signed-Op"
	// uploadTimeout is how long an upload may stand still. One that moves may take as long as it needs.
	uploadTimeout   = time.Minute
	copyBufferBytes = 256 << 10
	unknownType     = "application/octet-stream"
)

// uploadBody renews the read deadline before each read, and turns a failure into a refusal.
type uploadBody struct {
	body       io.Reader
	controller *http.ResponseController
}

func (u uploadBody) Read(p []byte) (int, error) {
	_ = u.controller.SetReadDeadline(time.Now().Add(uploadTimeout)) // It fails only if there is no socket.
	n, err := u.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, op.Refuse(op.Invalid, "the file did not arrive whole (%v): send it again", err)
	}
	return n, err
}

func (h *handlers) putFile(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	a, err := attachmentOf(r)
	if err != nil {
		return err
	}
	controller := http.NewResponseController(w)
	a.Content = uploadBody{r.Body, controller}
	authorized, release, err := h.service.PrepareFile(caller.Principal, a)
	if err != nil {
		return err
	}
	defer release()
	_ = controller.SetReadDeadline(time.Time{}) // Otherwise it would end the wait for the commit.
	return h.serveOutcome(w, r, caller, authorized)
}

func attachmentOf(r *http.Request) (gateway.Attachment, error) {
	params := r.URL.Query()
	a := gateway.Attachment{
		Asset: r.PathValue("id"), Name: r.PathValue("name"), Size: r.ContentLength, Signed: r.Header.Get(signedOpHeader), OpID: params.Get("op_id"),
	}
	if a.Signed != "" && (params.Has("readers") || params.Has("op_id") || params.Has("if_version")) {
		return a, op.Refuse(op.Invalid, "the op in %s names the readers, the op_id and the version: leave out those parameters", signedOpHeader)
	}
	for reader := range strings.SplitSeq(params.Get("readers"), ",") {
		if reader = strings.TrimSpace(reader); reader != "" {
			a.Readers = append(a.Readers, reader)
		}
	}
	if params.Has("if_version") {
		version, err := strconv.ParseUint(params.Get("if_version"), 10, 64)
		if err != nil {
			return a, op.Refuse(op.Invalid, "if_version must be a whole number")
		}
		a.IfVersion = &version
	}
	// curl labels any body as a form unless it is told otherwise.
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/x-www-form-urlencoded" {
		a.Type = mediaType
	}
	_, err := waitParam(r)
	return a, err
}

func (h *handlers) getFile(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	version, versionErr := versionParam(r)
	wait, waitErr := waitParam(r)
	if err := errors.Join(versionErr, waitErr); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	name := r.PathValue("name")
	file, entry, err := h.service.OpenFile(ctx, caller.Principal, r.PathValue("id"), name, version)
	if err != nil {
		return unavailableIfMissing(err)
	}
	defer file.Close()
	// Another member chose the bytes and their type, so a browser must never run them as a page of this node.
	header := w.Header()
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	header.Set("Content-Security-Policy", "sandbox")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Length", strconv.FormatInt(entry.Size, 10))
	mediaType, _, err := mime.ParseMediaType(entry.Type)
	if err != nil {
		mediaType = unknownType
	}
	err = call.Stream(w, h.log, mediaType, func(out io.Writer) error {
		_, err := io.CopyBuffer(out, file, make([]byte, copyBufferBytes))
		return err
	})
	if err != nil {
		header.Del("Content-Length")
		header.Del("Content-Disposition")
	}
	return unavailableIfMissing(err)
}

func unavailableIfMissing(err error) error {
	if errors.Is(err, gateway.ErrNotFetched) || errors.Is(err, private.ErrDamaged) {
		return call.Refuse("unavailable", "%v; 'waybill status' says why it is missing", err)
	}
	return err
}

func (h *handlers) listAliases(w http.ResponseWriter, _ *http.Request, caller *call.Caller) error {
	return call.JSON(w, http.StatusOK, call.NewList(h.service.Aliases(caller.Principal), ""))
}
