//go:build interop && linux

package test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// newcomer has Go, with its caches, and an empty home directory. Go runs in the checkout, and all else beside it.
const newcomer = `export GOCACHE=$(go env GOCACHE) GOMODCACHE=$(go env GOMODCACHE) GOFLAGS=-buildvcs=false GOPROXY=off HOME=$PWD
PATH=$(go env GOROOT)/bin:/usr/bin:/bin
unset GOPATH GOBIN
go() { command go -C "$CHECKOUT" "$@"; }`

func TestInteropTheFirstPagesRunAsWritten(t *testing.T) {
	t.Parallel()
	build := harness.Program(t, "go", "build", "-o", os.DevNull, "../cmd/waybill") // A cold build may take longer than a command is given.
	build.Env = append(os.Environ(), "GOFLAGS=-buildvcs=false")
	harness.Build(t, build)
	for _, page := range []string{"README.md", "docs/getting-started.md"} {
		t.Run(page, func(t *testing.T) {
			term := newTerminal(t)
			term.run(newcomer)
			term.followPage(page)
		})
	}
}

func TestInteropTheTutorialOfTwoCompaniesRunsAsWritten(t *testing.T) {
	t.Parallel()
	term := newTerminal(t)
	term.run("PATH=" + harness.BinDir(t) + ":$PATH")
	term.followPage("docs/two-companies.md")
	term.run("until bolt asset get pallet-1 | grep -F 'price: 1250'; do sleep 0.1; done")
}

// followPage types each block of sh, command by command. A plain block after it is what it must print.
func (term *terminal) followPage(page string) {
	term.t.Helper()
	text, err := os.ReadFile("../" + page)
	assert.NoError(term.t, err)
	// A command is a here-document, a loop over several lines, or one line.
	commands := regexp.MustCompile(`(?m)^(.*<<'END'\n(?s:.*?)\nEND|for .*; do\n(?s:.*?)\ndone|.+)$`)
	printed, typed := "", 0
	for _, block := range codeBlocks().FindAllStringSubmatch(string(text), -1) {
		if block[1] != "sh" {
			term.awaitAsShown(printed, block[2])
			continue
		}
		printed = ""
		for _, command := range commands.FindAllString(block[2], -1) {
			term.runAsWritten(command)
			printed, typed = printed+term.output(), typed+1
		}
	}
	if typed == 0 {
		term.t.Fatal("the page has no commands")
	}
}

// runAsWritten gives a command that never ends a terminal of its own, as a reader would.
func (term *terminal) runAsWritten(command string) {
	term.t.Helper()
	const goRun = `go run -exec "env -C $PWD" ./cmd/waybill` // The program must not write into the checkout.
	withoutComment, _, _ := strings.Cut(command, "  #")
	switch strings.TrimSpace(withoutComment) {
	case "go test ./...": // That is the rest of this suite.
		term.run("go list ./...", "waybill/test")
	case "waybill serve":
		term.run("waybill serve &", "ready mqtt=")
	case "go run ./cmd/waybill serve":
		term.run(goRun+" serve &", "ready mqtt=")
	case "go run ./cmd/waybill demo":
		term.run(goRun+" demo &", "http://127.0.0.1:")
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
