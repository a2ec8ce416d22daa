package call

import (
	"io"
	"log/slog"
	"net/http"
	"time"
)

// WriteTimeout lets go of a caller who has stopped reading.
const WriteTimeout = time.Minute

// streamed is an answer that is written bit by bit.
type streamed struct {
	http.ResponseWriter
	begun bool
}

func (s *streamed) Write(p []byte) (int, error) {
	s.begun = true
	_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(time.Now().Add(WriteTimeout)) // Without a socket there is no need.
	return s.ResponseWriter.Write(p)
}

// Stream answers with what write writes. If that fails part way, the connection is cut, so that no caller takes the
// part for the whole.
func Stream(w http.ResponseWriter, log *slog.Logger, mediaType string, write func(io.Writer) error) error {
	w.Header().Set("Content-Type", mediaType)
	s := &streamed{ResponseWriter: w}
	err := write(s)
	if err != nil && s.begun {
		log.Info("an HTTP answer was cut off", "cause", err)
		panic(http.ErrAbortHandler)
	}
	return err
}
