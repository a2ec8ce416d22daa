package test

// This file holds the project's rules about its own source.

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

const module = "github.com/waybill-broker/waybill/"

// layers is the order in which imports point. Packages on one line never import each other, and each stands for
// those under it too, unless they have a line of their own above it.
const layers = `
	bench test examples
	cmd
	internal/cli
	internal/tool
	internal/node
	internal/web
	internal/protocol
	internal/gateway
	internal/private internal/roaming
	internal/broker internal/mesh internal/ledger internal/audit internal/entity
	internal/auth
	internal/store/logstore internal/store/replica
	internal/store
	internal/siglog
	internal/mqtt
	internal/geo
	internal/sys internal/record internal/assert
	client`

// pure packages, and those under them, have no socket, disk, clock or global randomness.
const pure = `internal/broker/session/state internal/broker/prefix internal/broker/locate internal/mesh/aop internal/mesh/route internal/mesh/policy internal/ledger/machine
	internal/entity/value internal/entity/shape internal/entity/model internal/entity/query
	internal/siglog internal/mqtt internal/geo internal/record`

func within(pkg, root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") }

func withinAny(pkg, roots string) bool {
	return slices.ContainsFunc(strings.Fields(roots), func(root string) bool { return within(pkg, root) })
}

func layerOf(pkg string) (depth int, root string) {
	for line := range strings.Lines(layers) {
		for _, root := range strings.Fields(line) {
			if within(pkg, root) {
				return depth, root
			}
		}
		depth++
	}
	return depth, ""
}

// eachImport visits the imports of every source file but the tests, for every platform.
func eachImport(t *testing.T, visit func(name string, file *ast.File, imported string)) {
	assert.NoError(t, fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata" || entry.Name() == "waybill-data") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			visit(name, file, strings.Trim(spec.Path.Value, `"`))
		}
		return nil
	}))
}

func TestImportsPointDown(t *testing.T) {
	t.Parallel()
	eachImport(t, func(name string, _ *ast.File, imported string) {
		imported, ours := strings.CutPrefix(imported, module)
		fromDepth, fromRoot := layerOf(path.Dir(name))
		toDepth, toRoot := layerOf(imported)
		switch {
		case !ours:
		case fromRoot == "":
			t.Errorf("%s has no place in the order of packages", name)
		case fromRoot == toRoot && within(path.Dir(name), imported):
			t.Errorf("%s imports its parent %s", name, imported)
		case fromRoot != toRoot && toDepth <= fromDepth:
			t.Errorf("%s imports %s, which is not below it", name, imported)
		case fromRoot == "client" && within(imported, "internal"):
			t.Errorf("%s is public, and imports %s", name, imported)
		}
	})
}

func TestTheBrokerKnowsNoPacketsOrSockets(t *testing.T) {
	t.Parallel()
	eachImport(t, func(name string, _ *ast.File, imported string) {
		if within(path.Dir(name), "internal/broker") && (imported == "net" || imported == module+"internal/mqtt/packet") {
			t.Errorf("%s imports %s", name, imported)
		}
	})
}

func TestPurePackagesArePure(t *testing.T) {
	t.Parallel()
	const world = "os syscall net/http crypto/tls crypto/rand golang.org/x/sys github.com/cockroachdb/pebble github.com/cometbft"
	clock := strings.Fields("Now Since Until Sleep After AfterFunc Tick NewTimer NewTicker Local")
	seeded := strings.Fields("Rand Source New NewPCG NewChaCha8 NewSource")
	eachImport(t, func(name string, file *ast.File, imported string) {
		if !withinAny(path.Dir(name), pure) {
			return
		}
		ours, internal := strings.CutPrefix(imported, module)
		if imported == "net" || withinAny(imported, world) || internal && !withinAny(ours, pure+" client/op client/receipt") {
			t.Errorf("%s is pure, and imports %s", name, imported)
		}
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				pkg, _ := selector.X.(*ast.Ident)
				if imported == "time" && pkg.String() == "time" && slices.Contains(clock, selector.Sel.Name) ||
					within(imported, "math/rand") && pkg.String() == "rand" && !slices.Contains(seeded, selector.Sel.Name) {
					t.Errorf("%s is pure, and uses %s.%s", name, pkg, selector.Sel)
				}
			}
		}
	})
}

// Another CometBFT may hash blocks or replay its log differently. To change it, first replay an old ledger with it.
func TestConsensusVersionIsHeld(t *testing.T) {
	t.Parallel()
	goMod, err := os.ReadFile("../go.mod")
	assert.NoError(t, err)
	for _, required := range []string{"github.com/cometbft/cometbft v0.40.1", "github.com/libp2p/go-libp2p v0.54.0"} {
		if !strings.Contains(string(goMod), required+"\n") && !strings.Contains(string(goMod), required+" ") {
			t.Errorf("go.mod must require %s", required)
		}
	}
	assert.NotContains(t, string(goMod), "=>") // It must replace nothing.
}

func TestNothingNeedsCgo(t *testing.T) {
	t.Parallel()
	eachImport(t, func(name string, _ *ast.File, imported string) {
		if imported == "C" {
			t.Errorf("%s uses cgo", name)
		}
	})
	// A dependency that is all cgo has no files left, which the listing reports.
	list := harness.Program(t, "go", "list", "-buildvcs=false", "-deps", "../cmd/waybill")
	list.Env = append(os.Environ(), "CGO_ENABLED=0")
	harness.Finish(t, list).Expect(t, 0, module+"internal/broker")
}
