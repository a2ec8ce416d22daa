// Package dynsec translates Mosquitto's dynamic security, as mosquitto_ctrl speaks it and as its file stores it, into
// managed users, groups and roles.
package dynsec

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/store"
)

// The topics of commands, and of their responses.
const (
	CommandTopic  = auth.ControlLevel + "/dynamic-security/v1"
	ResponseTopic = CommandTopic + "/response"
)

// maxWaitingRequests is how many messages with commands may wait for their turn.
const maxWaitingRequests = 256

// Handler is the broker's handler of $CONTROL. Commands hash passwords and wait for the disk, so they run on the
// goroutine of Run, in the order of their arrival. The response, not the PUBACK, says that they have taken effect.
type Handler struct {
	directory *managed.Directory
	requests  chan request
}

type request struct {
	from    *mqtt.Client
	payload []byte
}

// Output is where a running Handler sends what it has done.
type Output struct {
	Deliver func(response *mqtt.Message)
	// Record is told of each command that changes something, or would have. The description holds no password.
	Record func(from *mqtt.Client, description string, refused bool)
}

// NewHandler makes a Handler. It answers nothing until Run is called.
func NewHandler(directory *managed.Directory) *Handler {
	return &Handler{directory: directory, requests: make(chan request, maxWaitingRequests)}
}

// Publish takes a message with commands.
func (h *Handler) Publish(_ *store.Batch, who *auth.Principal, m *mqtt.Message, _ mqtt.Millis) (*mqtt.Backpressure, *mqtt.Refusal) {
	payload := m.Payload
	m.Payload = nil // It may hold passwords, of which the audit trail must not keep even a hash.
	if !who.IsAdmin() {
		return nil, mqtt.Refuse(reason.NotAuthorized, mqtt.CauseForbidden, "only an admin may publish under %s", auth.ControlLevel)
	}
	if m.Topic != CommandTopic {
		return nil, mqtt.Refuse(reason.TopicNameInvalid, mqtt.CauseInvalid, "under %s, only %s takes messages", auth.ControlLevel, CommandTopic)
	}
	select {
	case h.requests <- request{m.From, bytes.Clone(payload)}:
		return nil, nil
	default:
		return nil, mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseOverloaded,
			"%d messages with commands are waiting: wait for their responses, or put more commands in each", maxWaitingRequests)
	}
}

// Subscribe starts no replay: responses are not kept.
func (*Handler) Subscribe(*mqtt.Interest) (cursor []byte, refusal *mqtt.Refusal) { return nil, nil }

// Replay has nothing to replay.
func (*Handler) Replay(_ *mqtt.Interest, cursor []byte, _ int) ([]*mqtt.Message, []byte, error) {
	return nil, cursor, nil
}

// CaughtUp is always true.
func (*Handler) CaughtUp(*mqtt.Interest, []byte) bool { return true }

// Run executes commands until the context ends. Only the client that sent them gets their responses.
func (h *Handler) Run(ctx context.Context, out Output) {
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-h.requests:
			payload, _ := json.Marshal(struct { // These types always encode.
				Responses []response `json:"responses"`
			}{h.executeAll(ctx, r, out)})
			out.Deliver(&mqtt.Message{Topic: ResponseTopic, Payload: payload, Audience: mqtt.Audience{Client: r.from}})
		}
	}
}

// The texts of errors are Mosquitto's, because programs compare them.
const (
	errNotJSON         refusal = "Payload not valid JSON"
	errNoCommands      refusal = "Invalid/missing commands"
	errNoCommand       refusal = "Missing command"
	errUnknownCommand  refusal = "Unknown command"
	errNoUsername      refusal = "Invalid/missing username"
	errNoGroupname     refusal = "Invalid/missing groupname"
	errNoRolename      refusal = "Invalid/missing rolename"
	errNoPassword      refusal = "Invalid/missing password"
	errEmptyPassword   refusal = "Empty password is not allowed"
	errClientExists    refusal = "Client already exists"
	errGroupExists     refusal = "Group already exists"
	errRoleExists      refusal = "Role already exists"
	errClientNotFound  refusal = "Client not found"
	errGroupNotFound   refusal = "Group not found"
	errRoleNotFound    refusal = "Role not found"
	errAlreadyInGroup  refusal = "Client is already in this group"
	errGroupHasRole    refusal = "Group is already in this role"
	errUnknownACLType  refusal = "Unknown acltype"
	errInvalidACLTopic refusal = "Invalid ACL topic"
	errACLExists       refusal = "ACL with this topic already exists"
	errACLNotFound     refusal = "ACL not found"
	errNoDefaultACLs   refusal = "Missing/invalid actions array"
)

type refusal string

func (r refusal) Error() string { return string(r) }

func (h *Handler) executeAll(ctx context.Context, r request, out Output) []response {
	var message struct {
		Commands []json.RawMessage `json:"commands"`
	}
	if !json.Valid(r.payload) {
		return []response{{Command: string(errUnknownCommand), Error: string(errNotJSON)}}
	}
	if json.Unmarshal(r.payload, &message) != nil || message.Commands == nil {
		return []response{{Command: string(errUnknownCommand), Error: string(errNoCommands)}}
	}
	responses := []response{}
	for _, encoded := range message.Commands {
		if ctx.Err() != nil {
			break
		}
		var c command
		var data *responseData
		err := decodeCommand(encoded, &c)
		if err == nil {
			data, err = h.execute(&c, func(err error) { out.Record(r.from, c.describe(), err != nil) })
		}
		answer := response{Command: c.Command, Data: data, CorrelationData: c.CorrelationData}
		if err != nil {
			answer.Error = err.Error()
		}
		responses = append(responses, answer)
	}
	return responses
}

func decodeCommand(encoded []byte, c *command) error {
	err := json.Unmarshal(encoded, c)
	if c.Command == "" {
		c.Command = string(errUnknownCommand)
		return errNoCommand
	}
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return refusal("Invalid/missing " + wrongType.Field)
	}
	return err
}

// execute calls changed with the outcome of a command that does not only read.
func (h *Handler) execute(c *command, changed func(error)) (*responseData, error) {
	name := strings.ToLower(c.Command)
	if read := queryNamed(name); read != nil {
		return read(h.directory, c)
	}
	change := changeNamed(name)
	if change == nil {
		return nil, errUnknownCommand
	}
	err := h.directory.Update(func(tx *managed.Tx) error { return change(editor{h.directory, tx}, c) })
	changed(err)
	return nil, err
}

// describe names a command with its arguments, but for the password and the texts.
func (c *command) describe() string {
	parts := []string{"dynsec", c.Command}
	add := func(label, value string) {
		if value != "" {
			parts = append(parts, fmt.Sprintf("%s %q", label, value))
		}
	}
	addReference := func(l reference) {
		add("user", l.Username)
		add("group", l.Groupname)
		add("role", l.Rolename)
	}
	addReference(reference{Rolename: c.Rolename, Groupname: c.Groupname, Username: c.Username})
	for _, references := range []*[]reference{c.Roles, c.Groups, c.Clients} {
		for _, l := range orZero(references) {
			addReference(l)
		}
	}
	for _, acl := range append(c.acls(), managed.ACL{Type: c.ACLType, Topic: c.Topic, Allow: c.Allow}) {
		if acl.Type != "" {
			parts = append(parts, fmt.Sprintf("%s %q allow=%v", acl.Type, acl.Topic, acl.Allow))
		}
	}
	return strings.Join(parts, " ")
}

func orZero[T any](given *T) (value T) {
	setIfGiven(&value, given)
	return value
}

func setIfGiven[T any](field, given *T) {
	if given != nil {
		*field = *given
	}
}
