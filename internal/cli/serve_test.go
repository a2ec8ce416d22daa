package cli

import (
	"bytes"
	"log"
	"log/slog"
	"os"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node/config"
)

func TestWhatALibraryLogsIsAWarningInTheJSONLog(t *testing.T) {
	defer log.SetOutput(os.Stderr)
	defer slog.SetDefault(slog.Default())
	var out bytes.Buffer
	captureStandardLog(newLog(&out, config.Log{Format: "json"}))
	log.Printf("failed to sufficiently increase receive buffer size")
	assert.Contains(t, out.String(), `"level":"WARN","msg":"failed to sufficiently increase receive buffer size"}`)
}
