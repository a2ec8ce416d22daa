package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

func runLine(t *testing.T, stdin string, args ...string) (status int, output string) {
	var out strings.Builder
	status = Run(t.Context(), args, strings.NewReader(stdin), &out, &out)
	return status, out.String()
}

func TestExitStatuses(t *testing.T) {
	for _, c := range []struct {
		line   string
		status int
		says   string
	}{
		{"version --json", exitDone, `"version":"`},
		{"--help", exitDone, "serve"},
		{"", exitUsage, "name a command"},
		{"sevre --dir x", exitUsage, "did you mean serve"},
		{"start", exitUsage, "did you mean serve"},
		{"failover", exitUsage, "did you mean replica"},
		{"replica failover", exitUsage, "did you mean switch"},
		{"asset show x", exitUsage, "did you mean get"},
		{"webhook add", exitUsage, "list webhooks in waybill.yaml"},
		{"bridges", exitUsage, "list bridges in waybill.yaml"},
		{"init --member acme", exitUsage, "needs --advertise, --node\n"},
		{"asset offer x", exitFailed, "invalid: offer needs --to, with the addressees"},
		{"asset export x --to port", exitFailed, "invalid: export needs --network"},
		{"asset pack x", exitFailed, "invalid: pack needs --assets"},
		{"asset erase x", exitFailed, "invalid: erase needs --private or --files"},
		{"config", exitUsage, "check, import"},
		{"completion bash", exitDone, "__start_waybill"},
		{"completion csh", exitUsage, "zsh"},
		{"version now", exitUsage, "waybill version --help"},
		{"audit plans --json --format nquads", exitUsage, "format"},
		{"passwd file", exitUsage, "passwd FILE USER"},
		{"passwd file", exitUsage, "wrong number of arguments (1 given)"},
		{"passwd file a:b", exitUsage, "colon"},
		{"status --url mqtt://localhost", exitUsage, "not a node's HTTP address"},
		{"asset attach a note.pdf --type text/", exitUsage, "media type"},
		{"config check --set limits.sessions=many", exitFailed, "limits.sessions"},
		{"config check --dir missing", exitFailed, "nothing to check"},
		{"config import missing.conf", exitFailed, "missing.conf"},
	} {
		if status, output := runLine(t, "", strings.Fields(c.line)...); status != c.status || !strings.Contains(output, c.says) {
			t.Errorf("%s: status %d\n%s", c.line, status, output)
		}
	}
}

func TestTooMuchStandardInputIsRefusedAndNotCutShort(t *testing.T) {
	status, output := runLine(t, strings.Repeat(" ", maxLedgerFile)+"[]", "asset", "batch", "-")
	assert.Equal(t, status, exitFailed)
	assert.Contains(t, output, "standard input is larger than the limit")
}

func TestOthersTextCannotSteerTheTerminal(t *testing.T) {
	const text = "Grüße\x1b[2J\t\n\u009b\u202e"
	var out strings.Builder
	table := newTable(&out, "A", "B")
	table.row("", text+"\xff")
	if err := table.flush(); err != nil || out.String() != "A  B\n-  Grüße"+`\x1b[2J\t\n\u009b\u202e\xff`+"\n" {
		t.Errorf("the table is %q (%v)", out.String(), err)
	}
	out.Reset()
	var back string
	if printJSON(&out, text) != nil || json.Unmarshal([]byte(out.String()), &back) != nil || back != text ||
		strings.ContainsFunc(strings.TrimSuffix(out.String(), "\n"), steersTerminal) {
		t.Errorf("the JSON is %q", out.String())
	}
}

func TestPasswdKeepsTheFileAsItWas(t *testing.T) {
	t.Setenv(passwordVariable, "")
	path := filepath.Join(t.TempDir(), "passwords")
	assert.NoError(t, os.WriteFile(path, []byte("\ufeffada:old\r\n# staff\r\n"), 0o600))
	assert.NoError(t, os.Chmod(path, 0o640))
	if status, output := runLine(t, "", "passwd", path, "ada"); status != exitFailed {
		t.Errorf("an empty password: status %d\n%s", status, output)
	}
	t.Setenv(passwordVariable, "new")
	status, output := runLine(t, "", "passwd", path, "ada")
	text, _ := os.ReadFile(path)
	info, _ := os.Stat(path)
	if status != exitDone || !strings.HasPrefix(string(text), "ada:$7$") || !strings.HasSuffix(string(text), "=\n# staff\n") ||
		runtime.GOOS != "windows" && info.Mode().Perm() != 0o640 {
		t.Errorf("status %d, mode %v\n%s%s", status, info.Mode(), output, text)
	}
}
