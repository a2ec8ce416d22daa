package config

import (
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestBadBridgesAndWebhooksAreRefusedWithoutTheirSecrets(t *testing.T) {
	const bridge, webhook = "bridges:\n- name: b\n  ", "webhooks:\n- name: w\n  topics: a\n  "
	for text, want := range map[string]string{
		bridge + "topics: {filter: a}":                                       ":2: bridges[0].url: this needs a URL",
		bridge + "url: broker:1883":                                          "is not a URL with one of the schemes mqtt, ws, mqtts, wss",
		bridge + "url: mqtt://u:hunter2@h":                                   "set user and password_file",
		bridge + "url: mqtt://h:99999":                                       "is not a port",
		bridge + "url: mqtt://h":                                             "nothing would cross",
		bridge + "url: mqtt://h\n  tls: {ca: ca.pem}":                        "start it with mqtts://",
		bridge + "url: mqtts://h\n  tls: {cert: c.pem}":                      "both cert and key",
		bridge + "topics: {filter: '#', remote_prefix: site1}":               `"site1#": a wildcard must fill a whole level`,
		bridge + "topics: {filter: a, qos: 3}":                               "a QoS is 0, 1 or 2",
		bridge + "topics: {local_prefix: a}":                                 "this needs a filter",
		bridge + "protocol: 4":                                               "is not one of 3.1, 3.1.1, 5",
		bridge + "\n- name: b":                                               "give each its own",
		"bridges: [{name: a/b}]":                                             "this needs a name",
		webhook + "url: ftp://h/hunter2":                                     "schemes http, https",
		webhook + "url: http://h\n  headers: {X-Key: \"hunter2\\r\\nA: b\"}": "cannot hold a line break",
		webhook + "url: http://h\n  headers: {Webhook-Id: a}":                "the node sets this header",
		webhook + "url: http://h\n  drop_on: 204":                            "from 300 to 599",
	} {
		_, err := load(t, text)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestMergeJoinsListsByName(t *testing.T) {
	const base = "bridges:\n- {Name: old, url: 'mqtt://a', topics: {filter: 'a/#'}}\n- {name: both, url: 'mqtt://b'}\n" +
		"webhooks: {name: erp, url: 'http://e', topics: ['#']}\n"
	text, kept, err := Merge("f", base, "bridges:\n- {name: both, url: 'mqtt://c', protocol: 5, topics: [{filter: c}]}\n", nil)
	assert.NoError(t, err)
	assert.Equal(t, strings.Join(kept, " "), "bridges.old webhooks.erp")
	c, err := load(t, text)
	assert.NoError(t, err)
	assert.DeepEqual(t, []string{c.Bridges[0].URL[0], c.Bridges[0].Protocol, c.Bridges[1].Topics[0].Filter, c.Webhooks[0].URL},
		[]string{"mqtt://c", "5", "a/#", "http://e"})
}
