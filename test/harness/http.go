package harness

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/waybill-broker/waybill/internal/assert"
)

// Do calls the node's HTTP API and returns the status. Unless result is nil the answer goes into it: as it is for a
// *string, and otherwise as JSON.
func (n *Node) Do(method, path, body string, result any) int {
	n.t.Helper()
	request, err := http.NewRequest(method, n.URL+path, strings.NewReader(body))
	assert.NoError(n.t, err)
	request.Close = true // A kept connection would not survive a restart.
	request.Header.Set("Content-Type", "application/json")
	if n.User != "" {
		request.SetBasicAuth(n.User, n.Password)
	}
	response, err := (&http.Client{Timeout: Patience}).Do(request)
	assert.NoError(n.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	assert.NoError(n.t, err)
	if text, ok := result.(*string); ok {
		*text = string(answer)
	} else if result != nil && json.Unmarshal(answer, result) != nil {
		n.t.Fatalf("%s %s: the answer does not fit %T: %d %s", method, path, result, response.StatusCode, answer)
	}
	return response.StatusCode
}

// Get is Do for a GET that must succeed.
func (n *Node) Get(path string, result any) {
	n.t.Helper()
	if status := n.Do(http.MethodGet, path, "", result); status != http.StatusOK {
		n.t.Fatalf("GET %s: status %d", path, status)
	}
}
