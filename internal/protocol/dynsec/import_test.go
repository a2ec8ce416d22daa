package dynsec

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/auth/managed"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// mosquitto_ctrl 2.0.11 wrote the hash, for "pw".
const sampleFile = `{
	"defaultACLAccess": {"subscribe": true, "publishClientReceive": true},
	"clients": [{"username": "ada", "textName": "Ada", "salt": "RZ2PdAOPr3ZxK9IO", "iterations": 101, "roles": [{"rolename": "missing"}],
		"password": "n/MMcVpFkKUFnKdNsLaF9NT3j+17b30yQMcoD2yQ014XiRqddFKDrV+b8uyecUYBKOpTG7C6wxmo4Xq1SIYifg=="}],
	"groups": [{"groupname": "staff", "roles": [{"rolename": "ops"}], "clients": [{"username": "ada"}]}],
	"roles": [{"rolename": "ops", "acls": [{"acltype": "publishClientSend", "topic": "$CONTROL/#", "allow": true}]}]
}`

func newStore(t testing.TB) *store.Store {
	st := assert.Must(store.Open("broker", store.Options{FS: vfs.NewMem()}))
	t.Cleanup(func() { assert.NoError(t, st.Close()) })
	return st
}

func TestAFileIsImportedWholeOrNotAtAll(t *testing.T) {
	st := newStore(t)
	for text, want := range map[string]string{
		"ada:$7$":            "not a dynamic security file",
		"{}":                 "none of",
		"{\n\"clients\": 1}": "line 2",
		`{"clients": [{"username": "a"}, {"username": "b", "password": "x"}]}`:                       `the client "b"`,
		`{"clients": [{"username": "a"}], "roles": [{"rolename": "r", "acls": [{"acltype": "x"}]}]}`: `the role "r"`,
	} {
		_, err := Import(st, text)
		assert.ErrorContains(t, err, want)
	}
	imported := assert.Must(Import(st, sampleFile))
	assert.Contains(t, imported.Notes[0], `"ada" could manage users on Mosquitto`)
	directory := assert.Must(managed.Open(st))
	assert.Equal(t, directory.UserCount(), 1)
	assert.DeepEqual(t, directory.RoleNames("ada"), []string{"ops"})
	assert.Equal(t, directory.Defaults(), managed.Defaults{Subscribe: true, Receive: true})
	guard := auth.NewGuard("m", assert.Must(auth.Load(auth.Settings{ManagedUsers: true})), directory)
	_, refusal := guard.Login(t.Context(), mqtt.Login{User: "ada", Password: []byte("pw")})
	assert.Equal(t, refusal, nil)
}

func FuzzFilesAndCommands(f *testing.F) {
	f.Add(sampleFile)
	f.Add(`{"commands": [{"command": "createRole", "rolename": "r"}, {"command": "listRoles", "count": 9, "offset": -1, "verbose": true}]}`)
	st := newStore(f)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = Import(st, text)
		h := NewHandler(assert.Must(managed.Open(st))) // Whatever was stored must open again.
		h.executeAll(t.Context(), request{payload: []byte(text)}, Output{Record: func(*mqtt.Client, string, bool) {}})
	})
}
