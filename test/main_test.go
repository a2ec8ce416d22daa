// Package test runs Waybill as whole processes, with real clients, crashes and partitions.
package test

import (
	"testing"

	"github.com/waybill-broker/waybill/internal/cli"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m, cli.Main) }
