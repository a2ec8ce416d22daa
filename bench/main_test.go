package main

import (
	"io"
	"strings"
	"testing"
)

func TestBadArgumentsAreRefusedBeforeAnythingRuns(t *testing.T) {
	for args, want := range map[string]string{
		"brokr":                       `unknown suite "brokr"`,
		"broker --loads pairs9":       `no load "pairs9"`,
		"--brokers mosquito":          `unknown broker "mosquito"`,
		"--runs 0":                    "must be above zero",
		"--cores 0":                   "must be above zero",
		"--brokers other=127.0.0.1::": "is not HOST:PORT",
	} {
		cmd := command()
		cmd.SetArgs(strings.Fields(args))
		cmd.SetErr(io.Discard)
		if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestALoadChoosesItsSuite(t *testing.T) {
	for load, want := range map[string]string{"idle": "broker ", "pairs0": "broker audit "} {
		chosen, err := choose(nil, []string{load})
		got := ""
		for _, suite := range chosen {
			got += suite.Name + " "
		}
		if err != nil || got != want {
			t.Errorf("%s: got %q, %v", load, got, err)
		}
	}
}
