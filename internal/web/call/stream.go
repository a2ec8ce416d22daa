package call

import (
	"io"
	"log/slog"
	"net/http"
	"time"
)

// WriteTimeout is how long a write may block before a caller who has stopped reading is disconnected.
const WriteTimeout = time.Minute

// streamWriter renews the write deadline before each write, and records whether the response has started.
type streamWriter struct {
	http.ResponseWriter
	started bool
}

func (s *streamWriter) Write(p []byte) (int, error) {
	s.started = true
	_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(time.Now().Add(WriteTimeout)) // It fails only if there is no socket.
	return s.ResponseWriter.Write(p)
}

// Stream sends what write writes as the response. If write fails after the response has started, the connection is
// aborted, so that the caller cannot mistake a partial response for a complete one.
func Stream(w http.ResponseWriter, log *slog.Logger, mediaType string, write func(io.Writer) error) error {
	w.Header().Set("Content-Type", mediaType)
	s := &streamWriter{ResponseWriter: w}
	err := write(s)
	if err != nil && s.started {
		log.Info("an HTTP answer was cut off", "cause", err)
		panic(http.ErrAbortHandler)
	}
	return err
}
