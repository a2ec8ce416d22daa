package parse

// This file describes what each version of the rules accepts as an op.

import (
	"maps"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Syntax is what one version of the rules takes as an op on an asset.
type Syntax struct {
	Ops map[op.Name][]string // the fields of each

	MaxBodyBytes, MaxSignedBytes, MaxDepth, MaxAddressees int

	// JWTClaims lets a signed op have the claims that JWT libraries add, and times in any form of a JSON number.
	JWTClaims bool
	// NoNonCharacters keeps those of Unicode out of the id of a new asset, since MQTT clients may refuse them in a topic.
	NoNonCharacters bool
	// PrivateValues lets an op hold private values, as it does until it reaches its node. No version of the rules sets it.
	PrivateValues bool
}

func (s *Syntax) names() []op.Name { return slices.Sorted(maps.Keys(s.Ops)) }

// clientSyntax is what package op describes, which is the newest rules. It checks input early, and decides no verdict.
var clientSyntax = func() *Syntax {
	s := &Syntax{
		Ops: map[op.Name][]string{}, JWTClaims: true, NoNonCharacters: true, PrivateValues: true,
		MaxBodyBytes: op.MaxBodyBytes, MaxSignedBytes: op.MaxSignedBytes, MaxDepth: op.MaxDepth, MaxAddressees: op.MaxAddressees,
	}
	for _, name := range op.AssetOps() {
		s.Ops[name] = name.Fields()
	}
	s.Ops[op.Export] = append(s.Ops[op.Export], SignedNetworkField)
	return s
}()

// Object is Syntax.Object under the newest rules.
func Object(body []byte) (canon.Value, *op.Refusal) { return clientSyntax.Object(body) }

// Op is Syntax.Op under the newest rules.
func Op(name op.Name, asset string, object canon.Value) (op.Op, *op.Refusal) {
	return clientSyntax.Op(name, asset, object)
}

// UnknownField finds a field of a body that is not among these dotted paths, or returns "". A list has the path of its
// items. A field with no path below it may hold anything. Letter case is ignored, as encoding/json does.
func UnknownField(body canon.Value, paths []string) (quoted string) {
	return unknownField(body, "", paths)
}

func unknownField(v canon.Value, prefix string, paths []string) string {
	for _, item := range v.Items {
		below := prefix
		if v.Kind == canon.Object {
			i := slices.IndexFunc(paths, func(path string) bool { return strings.EqualFold(path, prefix+item.Name) })
			if i < 0 {
				return canon.Quote(prefix + item.Name)
			}
			below = paths[i] + "."
			if !slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(path, below) }) {
				continue
			}
		}
		if unknown := unknownField(item, below, paths); unknown != "" {
			return unknown
		}
	}
	return ""
}

// JWS is Syntax.JWS under the newest rules.
func JWS(token []byte) (Signed, *op.Refusal) { return clientSyntax.JWS(token) }
