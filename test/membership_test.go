package test

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// initNode runs init on a node's directory, with the ports that the harness gave it, and returns its card's path.
func initNode(t *testing.T, n *harness.Node, member, name string, flags ...string) string {
	t.Helper()
	harness.MustRun(t, append([]string{"init", "--dir", n.Dir, "--member", member, "--node", name, "--advertise", meshOf(n)}, flags...)...)
	return filepath.Join(n.Dir, "card.json")
}

func meshOf(n *harness.Node) string      { return harness.Loopback(n.Port + 2) }
func memberKeyOf(n *harness.Node) string { return filepath.Join(n.Dir, "member.key") }

// growth is a network that began as one node, and the receipts that it has given.
type growth struct {
	t        *testing.T
	first    *harness.Node
	genesis  string
	receipts []string
}

func (g *growth) join(n *harness.Node) {
	g.t.Helper()
	harness.MustRun(g.t, "network", "join", "--dir", n.Dir, "--genesis", g.genesis, "--seed", meshOf(g.first))
	n.Start()
}

// run runs a command that changes the directory, with time for a slow machine.
func (g *growth) run(n *harness.Node, says string, args ...string) {
	g.t.Helper()
	n.Run(append(args, "--wait", harness.Patience.String())...).Expect(g.t, 0, says)
}

func (g *growth) awaitValidator(n *harness.Node) {
	g.t.Helper()
	awaitLedger(g.t, n, "voting power", func(s op.LedgerStatus) bool { return s.Validator && s.Quorum && !s.CatchingUp })
}

// stage has a node commit an op and prove it.
func (g *growth) stage(n *harness.Node) {
	g.t.Helper()
	id := fmt.Sprint("stage-", len(g.receipts))
	commitOp(g.t, n, "ann", op.Create, id, `{"data":{"weight":17}}`)
	proof := n.Run("asset", "receipt", id, "--version", "1").Expect(g.t, 0).Stdout
	g.receipts = append(g.receipts, g.first.WriteFile(id+".json", proof))
}

// flow commits updates one after another until it is stopped, and then returns the version that they led to.
func flow(t *testing.T, n *harness.Node) (stop func() uint64) {
	version := commitOp(t, n, "ann", op.Create, "flow", `{}`).Version
	c, stopping, done := actingAs(n, "ann"), make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			select {
			case <-stopping:
				done <- nil
				return
			case <-time.After(100 * time.Millisecond):
			}
			ctx, stop := context.WithTimeout(t.Context(), harness.Patience)
			event, err := settle(ctx, c, op.Op{Op: op.Update, Asset: "flow", Body: op.Body{OpID: fmt.Sprint(version), IfVersion: &version}})
			if stop(); err != nil {
				done <- err
				return
			}
			version = event.Version
		}
	}()
	return func() uint64 {
		close(stopping)
		assert.NoError(t, <-done)
		return version
	}
}

func TestOneNodeGrowsToFourMembers(t *testing.T) {
	t.Parallel()
	first := harness.Start(t, "--member", "m1", "--node", "n1")
	g := &growth{t: t, first: first, genesis: first.WriteFile("founding.json", first.Run("network", "show", "--genesis").Expect(t, 0).Stdout)}
	stopFlow := flow(t, first)
	g.stage(first)
	g.run(first, "new card of n1", "network", "rekey", initNode(t, first, "m1", "n1"), "--member-key", memberKeyOf(first))

	members := []*harness.Node{first}
	for i := 2; i <= 4; i++ {
		n := harness.New(t)
		card := initNode(t, n, fmt.Sprint("m", i), fmt.Sprint("n", i))
		for votes, voter := range members {
			says := fmt.Sprintf("It has %d of the %d votes", votes+1, len(members))
			if votes+1 == len(members) {
				says = "Admitted m" + strconv.Itoa(i)
			}
			g.run(voter, says, "network", "admit", card)
		}
		g.join(n)
		g.awaitValidator(n)
		g.stage(n)
		members = append(members, n)
	}
	awaitLedger(t, first, "room for a failure", func(s op.LedgerStatus) bool { return s.Members == 4 && s.Survives == 1 })

	follower := harness.New(t)
	card := initNode(t, follower, "m2", "n5", "--follower", "--member-key", memberKeyOf(members[1]))
	first.Run("network", "add", card, "--member-key", memberKeyOf(first)).Expect(t, 1)
	g.run(first, "Added n5", "network", "add", card, "--member-key", memberKeyOf(members[1]))
	g.join(follower)
	g.stage(follower)
	assert.Equal(t, ledgerOf(follower).Validator, false)

	rekeyed := members[2]
	rekeyed.Stop()
	g.run(first, "new card of n3", "network", "rekey", initNode(t, rekeyed, "m3", "n3", "--new-key"), "--member-key", memberKeyOf(rekeyed))
	g.awaitValidator(rekeyed.Start())
	g.stage(rekeyed)

	g.run(first, "1 of the 3", "network", "expel", "m4")
	first.Run("network", "show").Expect(t, 0, "expel m4", "follower", meshOf(rekeyed))
	follower.Run("network", "expel", "m4").Expect(t, 1, "n5 is a follower")
	g.run(follower, "2 of the 3", "network", "expel", "m4", "--member-key", memberKeyOf(members[1]))
	g.run(rekeyed, "Expelled m4", "network", "expel", "m4")
	members[3].Do("POST", "/v1/assets/outcast/create?wait=0s", "", nil)
	g.stage(members[1])
	g.run(first, "Removed n5", "network", "remove", "n5", "--member-key", memberKeyOf(members[1]))

	version := stopFlow()
	assert.DeepEqual(t, awaitAgreement(t, members[:3]...).Seq, version+uint64(len(g.receipts)))
	_, err := actingAs(first, "").Asset(patient(t), "outcast")
	assert.DeepEqual(t, client.Code(err), op.NotFound)
	for _, n := range append(members, follower) {
		n.Kill() // Receipts need no node.
	}
	g.checkReceipts()
}

func (g *growth) checkReceipts() {
	t := g.t
	genesis, err := op.ParseGenesis(contentOf(t, g.genesis))
	assert.NoError(t, err)
	verify := func(file []byte) (*receipt.Proven, error) {
		r, err := receipt.Parse(file)
		if err != nil {
			return nil, err
		}
		return receipt.Verify(r, genesis, receipt.Trust{})
	}
	for stage, path := range g.receipts {
		harness.Run(t, "verify", path, "--genesis", g.genesis).Expect(t, 0, fmt.Sprintf("stage-%d got version 1", stage), "signed by")
		file := contentOf(t, path)
		proven, err := verify(file)
		assert.NoError(t, err)
		// Whatever digit is changed, the receipt fails or still proves the very same.
		for at := stage; at < len(file); at += len(file)/60 + 1 {
			digit := slices.IndexFunc(file[at:], func(c byte) bool { return '0' <= c && c <= '9' })
			if digit < 0 {
				break
			}
			altered := slices.Clone(file)
			altered[at+digit] ^= 1
			if still, err := verify(altered); err == nil {
				assert.DeepEqual(t, still, proven)
			}
		}
	}
	last := string(contentOf(t, g.receipts[len(g.receipts)-1]))
	forged := g.first.WriteFile("forged.json", regexp.MustCompile(`("weight": ?)17`).ReplaceAllString(last, "${1}71"))
	harness.Run(t, "verify", forged, "--genesis", g.genesis).Expect(t, 1, "proves nothing")
}

func TestALoneNodeJoinsANetworkAndKeepsItsSessions(t *testing.T) {
	t.Parallel()
	lone, partner := harness.Start(t), harness.New(t)
	login := harness.Login{ID: "robot", User: "robot", Persistent: true}
	harness.Dial(t, lone.MQTT, login).Subscribe("jobs", 1).Subscribe("$asset/+/events", 1).Close()
	ann := dialAs(t, lone, "ann").Subscribe("$reply/ann", 1)
	ann.Publish("jobs", "queued", 1)
	ann.Retain("map", "kept")
	for _, name := range []string{"create", "update"} {
		ann.Publish("$asset/old/"+name, "", 1)
		expectResult(t, ann, "")
	}

	harness.Run(t, "init", "--dir", lone.Dir, "--member", "acme", "--node", "hub", "--advertise", meshOf(lone)).Expect(t, 0, "other names")
	cards := []string{initNode(t, lone, "acme", "hub"), initNode(t, partner, "bolt", "dock")}
	genesis := partner.WriteFile("founding.json", harness.MustRun(t, append([]string{"network", "create"}, cards...)...))
	harness.Run(t, "network", "join", "--dir", lone.Dir, "--genesis", genesis).Expect(t, 1)
	lone.Stop()
	for _, n := range []*harness.Node{lone, partner} {
		harness.MustRun(t, "network", "join", "--dir", n.Dir, "--genesis", genesis)
		n.Start()
	}
	assert.Equal(t, commitOp(t, partner, "bob", op.Create, "new", `{}`).Seq, 1)
	robot := harness.Dial(t, lone.MQTT, login)
	assert.Equal(t, robot.Connack.SessionPresent, true)
	robot.Expect("jobs", "queued")
	expectVersion(t, robot, "$asset/old/events", "old", 1)
	expectVersion(t, robot, "$asset/old/events", "old", 2)
	expectVersion(t, robot, "$asset/new/events", "new", 1)
	robot.Subscribe("map", 1).Expect("map", "kept")
	robot.Subscribe("$reply/robot", 1).Publish("$asset/old/create", "", 1)
	expectVersion(t, robot, "$asset/old/events", "old", 1)
	assert.Equal(t, expectResult(t, robot, "").Event.Actor, "acme/robot")

	archived, err := filepath.Glob(filepath.Join(lone.Dir, "archive", "*"))
	assert.NoError(t, err)
	if len(archived) != 1 {
		t.Fatalf("the archive holds %q, want one entry", archived)
	}
	assert.Equal(t, strings.Count(lone.Run("network", "show").Expect(t, 0).Stdout, " validator "), 2)

	// Back on its own ledger it goes on where it left, and sends no old event again.
	robot.Close()
	lone.Stop()
	initNode(t, lone, "local", "local")
	harness.MustRun(t, "network", "join", "--dir", lone.Dir, "--genesis", filepath.Join(archived[0], "genesis.json"))
	commitOp(t, lone.Start(), "ann", op.Update, "old", `{}`)
	robot = harness.Dial(t, lone.MQTT, login)
	for {
		m := robot.Next()
		if event := fromJSON[op.Event](t, m.Payload); event.Actor == "local/ann" { // What it had not acknowledged may come first.
			assert.Equal(t, event.Version, 3)
			return
		}
	}
}
