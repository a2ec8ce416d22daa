package ngsi_test

// The files in testdata are conversations with the server, a line for each step:
//
//	METHOD TARGET [BODY] [| HEADER]... => STATUS [BODY or the name of the error] [| HEADER]...
//	peer gets METHOD TARGET [BODY] [| HEADER]...    the receiver or provider has been called so
//	peer answers STATUS [BODY]
//	crash
//
// $PEER is the peer's URL, and $ID the id that was created last. An expected string "*" stands for any value. By the end
// of a story, and at each comment, the peer must have got nothing else.

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestStories(t *testing.T) {
	for _, name := range assert.Must(filepath.Glob("testdata/*.txt")) {
		t.Run(filepath.Base(name), func(t *testing.T) {
			t.Parallel()
			s := &story{rig: newRig(t)}
			for i, line := range strings.Split(string(assert.Must(os.ReadFile(name)))+"#", "\n") {
				if err := s.play(strings.NewReplacer("$ID", s.lastID, "$PEER", s.peer.URL).Replace(line)); err != nil {
					t.Errorf("%s:%d: %v", name, i+1, err)
				}
			}
		})
	}
}

type story struct {
	*rig
	lastID string
}

// splitStep returns so many words, the rest as a body, and the headers.
func splitStep(text string, words int) (first []string, body string, headers []string) {
	parts := strings.Split(text, " | ")
	first = strings.SplitN(parts[0]+" ", " ", words+1)
	return first, strings.TrimSpace(first[words]), parts[1:]
}

func (s *story) play(line string) error {
	switch {
	case line == "":
		return nil
	case line == "crash":
		s.awaitEmptyQueues()
		assert.NoError(s.t, s.opt.Store.Sync(s.t.Context()))
		s.crash()
		return nil
	case strings.HasPrefix(line, "#"):
		if s.awaitEmptyQueues(); len(s.received) > 0 {
			return fmt.Errorf("the peer also got %s", s.next().body)
		}
		return nil
	case strings.HasPrefix(line, "peer answers "):
		words, body, _ := splitStep(line, 3)
		s.answerWith(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(assert.Must(strconv.Atoi(words[2])))
			fmt.Fprint(w, body)
		})
		return nil
	case strings.HasPrefix(line, "peer gets "):
		words, body, headers := splitStep(line, 4)
		if s.awaitEmptyQueues(); len(s.received) == 0 {
			return errors.New("the peer got nothing")
		}
		got := s.next()
		if got.Method != words[2] || got.RequestURI != words[3] {
			return fmt.Errorf("the peer got %s %s", got.Method, got.RequestURI)
		}
		return compare(got.body, body, got.Header, headers)
	}
	request, expected, _ := strings.Cut(line, " => ")
	words, body, headers := splitStep(request, 2)
	answer := s.do(words[0], words[1], body, headers...)
	if answer.Code == http.StatusCreated && !strings.Contains(words[1], "entities") {
		s.lastID = path.Base(answer.Header().Get("Location"))
	}
	words, body, headers = splitStep(expected, 1)
	if strconv.Itoa(answer.Code) != words[0] {
		return fmt.Errorf("got %d %s, want %s", answer.Code, answer.Body, expected)
	}
	if answer.Code >= 400 {
		body = `{"error":"` + body + `","description":"*"}`
	}
	return compare(answer.Body.String(), body, answer.Header(), headers)
}

func compare(gotBody, wantBody string, gotHeader http.Header, wantHeaders []string) error {
	for _, header := range wantHeaders {
		name, want, _ := strings.Cut(header, ":")
		if got := gotHeader.Get(name); got != strings.TrimSpace(want) {
			return fmt.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	var got, want any
	isJSON := json.Unmarshal([]byte(gotBody), &got) == nil && json.Unmarshal([]byte(wantBody), &want) == nil
	if gotBody != wantBody && (!isJSON || !matches(got, want)) {
		return fmt.Errorf("got %s, want %s", gotBody, wantBody)
	}
	return nil
}

func matches(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		got, ok := got.(map[string]any)
		return ok && maps.EqualFunc(got, want, matches)
	case []any:
		got, ok := got.([]any)
		return ok && slices.EqualFunc(got, want, matches)
	default:
		return want == "*" || reflect.DeepEqual(got, want)
	}
}
