package client

// Files for chosen readers, receipts that disclose private data, and forgetting a person.

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
)

// Attachment is a file for an asset. The ledger gets its digest, and only the nodes of its readers get its content.
type Attachment struct {
	Asset, Name string
	// Content is read once by Attach, and twice by AttachAs, for which it must be an io.Seeker.
	Content   io.Reader
	Type      string   // its media type, if that is known
	Readers   []string // members, besides the writer's
	OpID      string
	IfVersion *uint64
}

func filePath(id, name string) (string, error) {
	return assetPath(id) + "/files/" + url.PathEscape(name), cmp.Or(op.CheckID(id), op.CheckPrivateName(name))
}

// Attach streams a file of up to op.MaxFileBytes to the node, and waits for the update that attaches it as Submit does.
func (c *Client) Attach(ctx context.Context, a Attachment) (*op.Event, error) {
	a.OpID = cmp.Or(a.OpID, rand.Text())
	query := params{}.with("readers", strings.Join(a.Readers, ",")).with("op_id", a.OpID)
	if a.IfVersion != nil {
		query = query.with("if_version", strconv.FormatUint(*a.IfVersion, 10))
	}
	return c.upload(ctx, a, query, c.header())
}

// AttachAs is Attach for an actor that has a registered key. The node must be one of a reader's.
func (c *Client) AttachAs(ctx context.Context, signer op.Signer, a Attachment) (*op.Event, error) {
	content, ok := a.Content.(io.ReadSeeker)
	if !ok {
		return nil, errors.New("a signed file is read twice, so it must be an io.Seeker and not a stream")
	}
	file := op.Private{Readers: a.Readers, Type: a.Type, Salt: op.NewSalt()}
	digest := op.NewFileDigest(file.Salt)
	var err error
	if file.Size, err = io.Copy(digest, content); err != nil {
		return nil, err
	}
	if _, err := content.Seek(-file.Size, io.SeekCurrent); err != nil {
		return nil, err
	}
	file.Digest, a.OpID = op.Hash(digest.Sum(nil)), cmp.Or(a.OpID, rand.Text())
	update := op.Op{Op: op.Update, Asset: a.Asset, Body: op.Body{OpID: a.OpID, IfVersion: a.IfVersion, Files: op.PrivateSet{a.Name: file}}}
	token, err := signer.Sign(update, time.Now().Add(signedFor))
	if err != nil {
		return nil, op.Refuse(op.Invalid, "%v", err)
	}
	header := c.header()
	header.Set("Waybill-Signed-Op", token)
	return c.upload(ctx, a, nil, header)
}

func (c *Client) upload(ctx context.Context, a Attachment, query params, header http.Header) (*op.Event, error) {
	path, err := filePath(a.Asset, a.Name)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, c.address(path, url.Values(query.with("wait", firstWait))), io.NopCloser(a.Content))
	if err != nil {
		return nil, err
	}
	request.Header, request.ContentLength = header, sizeOf(a.Content)
	request.Header.Set("Expect", "100-continue") // The node refuses what it can before it reads the file.
	if a.Type != "" {
		request.Header.Set("Content-Type", a.Type)
	}
	answer, err := c.send(request)
	return c.settle(ctx, a.OpID, answer, err)
}

// sizeOf is the number of bytes that a reader has left, or -1 if it cannot say.
func sizeOf(content io.Reader) int64 {
	seeker, ok := content.(io.Seeker)
	if !ok {
		return -1
	}
	at, atErr := seeker.Seek(0, io.SeekCurrent)
	end, endErr := seeker.Seek(0, io.SeekEnd)
	if _, err := seeker.Seek(at, io.SeekStart); cmp.Or(atErr, endErr, err) != nil {
		return -1
	}
	return end - at
}

// File streams a file as it is at a version of its asset, or at the latest for 0. The node must be one of a reader's, and
// checks the file against its digest. Close the result.
func (c *Client) File(ctx context.Context, id, name string, version uint64) (io.ReadCloser, error) {
	path, err := filePath(id, name)
	if err != nil {
		return nil, err
	}
	query := params{}.withNumber("version", version).with("wait", "2m")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.address(path, url.Values(query)), nil)
	if err != nil {
		return nil, err
	}
	request.Header = c.header()
	response, err := c.open(request)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// DisclosingReceipt is EventReceipt, or StateReceipt for version 0, with one private value in it, or with the salt of one
// file. Whoever gets it can check that against the ledger, and learns nothing of the others.
func (c *Client) DisclosingReceipt(ctx context.Context, id string, version uint64, name string) (*receipt.Receipt, error) {
	return c.receipt(ctx, id, params{}.withNumber("version", version).with("disclose", name))
}

// Forgotten is what Forget did.
type Forgotten struct {
	// Complete is false if a node of the member did not answer. It gets the order when it is back.
	Complete bool `json:"complete"`
	Nodes    []struct {
		Node   string         `json:"node"`
		Erased map[string]int `json:"erased"`
	} `json:"nodes"`
	// NotReached lists where the person may still be found.
	NotReached []struct {
		Node   string `json:"node,omitempty"`
		What   string `json:"what"`
		Detail string `json:"detail"`
	} `json:"not_reached"`
}

// Forget erases a user from all the nodes of this node's member. It needs an admin.
func (c *Client) Forget(ctx context.Context, user string) (*Forgotten, error) {
	body, err := json.Marshal(map[string]string{"user": user})
	if err != nil {
		return nil, err
	}
	a, err := c.do(ctx, http.MethodPost, c.address("/v1/forget", nil), body)
	if err != nil {
		return nil, err
	}
	return decode[Forgotten](a.body)
}
