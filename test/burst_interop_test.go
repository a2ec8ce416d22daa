//go:build interop

package test

import "testing"

// This is the load at which the node of "A Decentralized Context Broker Using Byzantine Fault Tolerant Consensus"
// crashed. It needs no outside program, only more time than the other tests.
func TestInteropAHundredThousandOpsFromOneClient(t *testing.T) {
	const mostMiB = 512
	peak := sendBurst(t, startValidators(t, 4), 100_000)
	if t.Logf("the largest node held %d MiB", peak); peak > mostMiB {
		t.Fatalf("that is over %d MiB", mostMiB)
	}
}
