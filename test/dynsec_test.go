package test

import (
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/protocol/dynsec"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestOnlyAdminsUseDynamicSecurity(t *testing.T) {
	t.Parallel()
	n := startManaged(t)
	root := harness.Login{User: "root", Password: "secret"}
	admin := harness.Dial(t, n.MQTT, root).Subscribe(dynsec.ResponseTopic, 1)
	otherAdmin := harness.Dial(t, n.MQTT, root).Subscribe(dynsec.ResponseTopic, 1).Subscribe("marker", 1)
	admin.Publish(dynsec.CommandTopic, `{"commands": [
		{"command": "createRole", "rolename": "r", "acls": [{"acltype": "publishClientSend", "topic": "$CONTROL/#", "allow": true},
			{"acltype": "publishClientSend", "topic": "a", "allow": true}]},
		{"command": "createGroup", "groupname": "g", "roles": [{"rolename": "r"}]},
		{"command": "createClient", "username": "eve", "password": "hunter2", "groups": [{"groupname": "missing"}]},
		{"command": "createClient", "username": "eve", "password": "hunter2"},
		{"command": "modifyGroup", "groupname": "g", "clients": [{"username": "eve", "priority": 2}]},
		{"command": "listClients", "verbose": true, "correlationData": "c"},
		{"command": "getRole", "rolename": 7}, {"command": "fly"}, 1]}`, 1)
	admin.Expect(dynsec.ResponseTopic, `{"responses":[{"command":"createRole"},{"command":"createGroup"},`+
		`{"command":"createClient","error":"Group not found"},{"command":"createClient"},{"command":"modifyGroup"},`+
		`{"command":"listClients","data":{"totalCount":1,"clients":[{"username":"eve","roles":[],"groups":[{"groupname":"g","priority":2}]}]},"correlationData":"c"},`+
		`{"command":"getRole","error":"Invalid/missing rolename"},{"command":"fly","error":"Unknown command"},`+
		`{"command":"Unknown command","error":"Missing command"}]}`)
	admin.Publish(dynsec.CommandTopic, "{", 1)
	admin.Expect(dynsec.ResponseTopic, `{"responses":[{"command":"Unknown command","error":"Payload not valid JSON"}]}`)
	admin.Publish("marker", "", 1)
	otherAdmin.Expect("marker", "")

	eve := harness.Dial(t, n.MQTT, harness.Login{User: "eve", Password: "hunter2"})
	assert.Equal(t, mayPublish(t, eve, "a"), true)
	assert.Equal(t, mayPublish(t, eve, dynsec.CommandTopic), false)
	assert.Equal(t, eve.TrySubscribe("$CONTROL/#", 0), reasonNotAuthorized)
	assert.Eventually(t, "the audit records", func() bool {
		return strings.Contains(adminTrail(n), `root done dynsec modifyGroup group "g" user "eve"`)
	})
	assert.Contains(t, adminTrail(n), `root refused dynsec createClient user "eve" group "missing"`)
	assert.NotContains(t, adminTrail(n)+n.Log(), "hunter2")
}
