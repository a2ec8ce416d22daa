// Command waybill runs a node, and talks to one.
package main

import (
	"os"

	"github.com/waybill-broker/waybill/internal/cli"
)

func main() { os.Exit(cli.Main()) }
