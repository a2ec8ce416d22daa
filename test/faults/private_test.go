//go:build interop && linux

package faults

// This file writes and erases private data, has users forgotten, and then looks for what is left of both.

import (
	"context"
	cryptorand "crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/faults/check"
)

const (
	// These are how many messages there are to a secret, and to a user who is forgotten.
	secretsRarer, forgetRarer = 25, 150
	// textLength is that of crypto/rand's Text, which no table compresses.
	textLength = 26
	secretName = "price"
)

// clerk gives each secret an asset of its own. After every other one, it erases the one before.
func (l *load) clerk(s *site) func(*rand.Rand, int) {
	c := s.client("clerk")
	var previous op.Op
	return func(r *rand.Rand, n int) {
		id, reader := fmt.Sprint("deed-", s.name, "-", n), pick(r, l.sites...).member
		secret := check.Secret{Asset: id, Text: cryptorand.Text(), Node: s.name, Readers: []string{s.member, reader}, Sent: time.Now()}
		create, erase := op.Op{Op: op.Create, Asset: id, Body: op.Body{OpID: id}}, op.Op{Op: op.Erase, Asset: id, Body: op.Body{OpID: id + "-erase"}}
		if r.IntN(3) > 0 {
			create.Private, erase.Private = op.PrivateSet{secretName: {Value: []byte(`"` + secret.Text + `"`), Readers: []string{reader}}}, op.Named(secretName)
		} else {
			erase.Files = op.Named(secretName)
		}
		if l.submit(c, create) && erase.Files != nil {
			l.settle(func() (*op.Event, error) {
				content := strings.NewReader(secret.Text + strings.Repeat(" ", 100_000))
				return c.Attach(l.ctx, client.Attachment{Asset: id, Name: secretName, Content: content, Readers: []string{reader}, OpID: id + "-attach"})
			})
		}
		secret.Acked = time.Now()
		l.note(func(h *check.History) { h.Secrets = append(h.Secrets, secret) })
		if n%2 == 0 {
			l.submit(c, previous)
		}
		previous = erase
	}
}

// startForgetting has users leave a session on one of the siblings, and asks either to forget them.
func (l *load) startForgetting() {
	l.repeat(forgetRarer*l.pause, func(r *rand.Rand, _ int) {
		user := cryptorand.Text()
		l.visit(pick(r, l.rover.nodes...), user)
		for admin := pick(r, l.rover.nodes...).client(""); l.ctx.Err() == nil; sleep(l.ctx, time.Second) {
			if result, err := admin.Forget(l.ctx, user); err == nil && forgottenEverywhere(result) {
				l.note(func(h *check.History) { h.Forgotten = append(h.Forgotten, user) })
				return
			}
		}
	})
}

// forgottenEverywhere is false if the manual says to repeat the command.
func forgottenEverywhere(result *client.Forgotten) bool {
	for _, place := range result.NotReached {
		if place.What == "outbox" {
			return false
		}
	}
	return result.Complete
}

// visit returns once a user has had a message acknowledged, and has gone.
func (l *load) visit(s *site, user string) {
	ctx, leave := context.WithCancel(l.ctx)
	d, gone := &device{site: s, id: "phone-" + user, user: user, receive: func(*paho.Publish) {}}, make(chan struct{})
	go func() {
		defer close(gone)
		d.stayConnected(ctx)
	}()
	for d.client.Load() == nil && ctx.Err() == nil {
		sleep(ctx, retryPause)
	}
	d.publish(ctx, &check.Message{QoS: 1}, "visit", nil)
	leave()
	<-gone
}

// findSecrets asks a node for every secret, and searches the files of all its replicas.
func (l *load) findSecrets(s *site, held *check.Node) {
	texts := map[string]bool{}
	l.note(func(h *check.History) {
		for _, secret := range h.Secrets {
			texts[secret.Text] = true
		}
		for _, user := range h.Forgotten {
			texts[user] = true
		}
	})
	held.Shown, held.Stored = map[string]bool{}, map[string]bool{}
	for _, a := range held.Assets {
		var text string
		if _, isFile := a.Files[secretName]; isFile {
			text = s.fileOf(a.Asset)
		} else if _, isValue := a.Private[secretName]; isValue {
			text = s.valueOf(a.Asset)
		}
		held.Shown[text] = true
	}
	for _, host := range hostsOf(s) {
		assert.NoError(l.t, filepath.WalkDir(host.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				content, _ := os.ReadFile(path) // The node may have removed it meanwhile.
				search(content, texts, held.Stored)
			}
			return nil
		}))
	}
}

// valueOf returns "" for what the node does not give.
func (s *site) valueOf(asset string) (text string) {
	if a, err := s.client("clerk").Asset(s.t.Context(), asset); err == nil {
		_ = json.Unmarshal(a.Private[secretName].Value, &text)
	}
	return text
}

// fileOf does likewise. A reader's node that lacks the file waits for it, so the request is cut short.
func (s *site) fileOf(asset string) string {
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Second)
	defer cancel()
	file, err := s.client("clerk").File(ctx, asset, secretName, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _ := io.ReadAll(file)
	return strings.TrimRight(string(content), " ")
}

// search finds all the texts in one pass, by looking at each run of their alphabet.
func search(content []byte, texts, found map[string]bool) {
	run := 0
	for i, b := range content {
		if run++; (b < 'A' || b > 'Z') && (b < '2' || b > '7') {
			run = 0
		}
		if run >= textLength && texts[string(content[i+1-textLength:i+1])] {
			found[string(content[i+1-textLength:i+1])] = true
		}
	}
}
