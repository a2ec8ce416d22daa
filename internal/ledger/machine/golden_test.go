package machine_test

// Recorded blocks for each version of the rules. Each line is a block's height, time, app hash and transactions.
// Height 1 starts a new run. If one of these tests fails, this release would fork from the last.

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
)

var update = flag.Bool("update", false, "record the golden blocks of the rules that are not released yet")

// goldenFiles lists the recordings. Releasing a version of the rules fills in the SHA-256 of its files, after which
// -update leaves them alone and any change to them fails.
var goldenFiles = []struct {
	name     string
	rules    int // of the genesis file
	released string
	record   func(*testing.T) []*chain
}{
	{"rules1.golden", 1, "59b152592c4c007dfbaa02638c57dad709bf0a8e2f52a46afbad289b6f00a16c", nil},
	{"rules2.golden", 2, "2dda054671b5de8a658484e3563d866d31b69d7785622392ef39c3bf7a75ce53", func(t *testing.T) []*chain { return tellAll(t, 2) }},
	{"upgrade1to2.golden", 1, "7fe0abd774e9b7578f8e0de922a8c7e9a90045f1d481a3539c6d7f7baeec9a9f", func(t *testing.T) []*chain {
		chains := tellAll(t, 1)
		for _, c := range chains {
			c.upgrade(t)
			c.do("n2", entry(op.Create, "after", `{"op_id":"1"}`))
		}
		return chains
	}},
}

func TestGoldenBlocks(t *testing.T) {
	for _, golden := range goldenFiles {
		t.Run(golden.name, func(t *testing.T) {
			path := "testdata/" + golden.name
			if *update && golden.released == "" {
				check(os.WriteFile(path, recording(golden.record(t)), 0o600))
			}
			file := assert.Must(os.ReadFile(path))
			if golden.released != "" {
				assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(file)), golden.released)
			}
			replay(t, path, string(file), fourMembersUnder(golden.rules))
		})
	}
}

func replay(t *testing.T, path, file string, genesis op.Genesis) {
	c := newChain(genesis)
	defer func() { c.close() }()
	for i, line := range strings.Split(strings.TrimSpace(file), "\n") {
		var block machine.Block
		var want string
		assert.Must(fmt.Sscan(line, &block.Height, &block.Time, &want))
		for _, tx := range strings.Fields(line)[3:] {
			block.Txs = append(block.Txs, assert.Must(base64.StdEncoding.DecodeString(tx)))
		}
		if block.Height == 1 {
			c.close()
			c = newChain(genesis)
		}
		if c.apply(block); c.hash().String() != want {
			t.Fatalf("%s:%d: the app hash is %s, not %s", path, i+1, c.hash(), want)
		}
	}
}

func tellAll(t *testing.T, rules int) (chains []*chain) {
	for _, path := range stories(rules) {
		c := newChain(fourMembersUnder(rules))
		t.Cleanup(c.close)
		c.tell(t, path)
		chains = append(chains, c)
	}
	return chains
}

func recording(chains []*chain) []byte {
	var golden bytes.Buffer
	for _, told := range chains {
		again := newChain(told.genesis)
		for _, block := range told.blocks {
			again.apply(block)
			fmt.Fprintf(&golden, "%d %d %s", block.Height, int64(block.Time), again.hash())
			for _, tx := range block.Txs {
				golden.WriteString(" " + base64.StdEncoding.EncodeToString(tx))
			}
			golden.WriteString("\n")
		}
		again.close()
	}
	return golden.Bytes()
}
