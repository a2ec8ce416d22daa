//go:build interop && linux

package test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

// newcomer has Go, with its caches, and an empty home directory. Go runs in the checkout, and all else beside it.
const newcomer = `export GOCACHE=$(go env GOCACHE) GOMODCACHE=$(go env GOMODCACHE) GOFLAGS=-buildvcs=false GOPROXY=off HOME=$PWD
PATH=$(go env GOROOT)/bin:/usr/bin:/bin
unset GOPATH GOBIN
go() { command go -C "$CHECKOUT" "$@"; }`

// A block of sh is typed line by line, and a plain block after it is what it must print.
func TestInteropTheFirstPagesRunAsWritten(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"README.md", "docs/getting-started.md"} {
		t.Run(page, func(t *testing.T) {
			text, err := os.ReadFile("../" + page)
			assert.NoError(t, err)
			term := newTerminal(t)
			term.run(newcomer)
			printed, typed := "", 0
			for _, block := range codeBlocks().FindAllStringSubmatch(string(text), -1) {
				if block[1] != "sh" {
					term.awaitAsShown(printed, block[2])
					continue
				}
				printed = ""
				for line := range strings.Lines(block[2]) {
					term.runAsWritten(line)
					printed, typed = printed+term.output(), typed+1
				}
			}
			if typed == 0 {
				t.Fatal("the page has no commands")
			}
		})
	}
}

// runAsWritten gives a command that never ends a terminal of its own, as a reader would.
func (term *terminal) runAsWritten(line string) {
	term.t.Helper()
	command, _, _ := strings.Cut(line, "  #")
	switch command = strings.TrimSpace(command); command {
	case "go test ./...": // That is the rest of this suite.
		term.run("go list ./...", "waybill/test")
	case "waybill serve":
		term.run(command+" &", "ready mqtt=")
	case "waybill demo":
		term.run(command+" &", "http://127.0.0.1:")
	default:
		term.run(command)
	}
}

// awaitAsShown waits for each line that the page shows. Times, hashes and heights differ from run to run.
func (term *terminal) awaitAsShown(earlier, shown string) {
	term.t.Helper()
	varying := regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|(\d+:)?[0-9a-f]{16,}|block +\d+| +`)
	for line := range strings.Lines(shown) {
		want := varying.ReplaceAllString(strings.TrimSuffix(strings.TrimSpace(line), "..}"), "_")
		assert.Eventually(term.t, "the line "+line, func() bool {
			return strings.Contains(varying.ReplaceAllString(earlier+term.output(), "_"), want)
		})
	}
}
