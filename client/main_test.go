package client_test

import (
	"errors"
	"log"
	"os"
	"testing"

	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/node/config"
)

// TestMain runs the node that the examples use.
func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "waybill"))
	n := must(node.Start(node.Options{Config: must(config.Load(dir, []string{
		"listen.mqtt=127.0.0.1:0", "listen.http=127.0.0.1:0", "listen.mesh=127.0.0.1:0", "listen.consensus=127.0.0.1:0",
	}))}))
	if err := os.Setenv("WAYBILL_URL", "http://"+n.Address(config.HTTP)); err != nil {
		log.Fatal(err)
	}
	m.Run()
	if err := errors.Join(n.Stop(), os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}
