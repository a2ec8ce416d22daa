package deliver

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

// A pipe has no buffer, so it stands for a socket that is full: the receiver reads on only once its answer is taken.
func TestAnswersAreReadWhileAPipelineIsWritten(t *testing.T) {
	socket, receiver := net.Pipe()
	go func() {
		for requests := bufio.NewReader(receiver); ; {
			request, err := http.ReadRequest(requests)
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, request.Body)
			_, _ = io.WriteString(receiver, "HTTP/1.1 204 No Content\r\n\r\n")
		}
	}()
	m := Message{URL: &url.URL{Scheme: "http", Host: "receiver"}, Method: http.MethodPost, Body: make([]byte, 1000), Timeout: assert.Timeout}
	conn := assert.Must(openHTTP(t.Context(), socket, &m))
	defer conn.close()
	for _, count := range []int{1, 100} {
		statuses, reusable, err := conn.send(t.Context(), slices.Repeat([]Message{m}, count))
		assert.NoError(t, err)
		assert.DeepEqual(t, statuses, slices.Repeat([]int{http.StatusNoContent}, count))
		assert.Equal(t, reusable, true)
	}
}
