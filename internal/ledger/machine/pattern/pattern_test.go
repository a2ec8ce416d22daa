package pattern

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/waybill-broker/waybill/internal/assert"
)

func compile(source string) (*Pattern, error) {
	p, err := Parse(source)
	if err != nil {
		return nil, err
	}
	return p, p.Compile()
}

// These characters and scripts came, changed their category or gained a case after Unicode 15.0.
func TestPatternsMeanWhatTheyDidInUnicode15(t *testing.T) {
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte(unicode15))), "18426b9303a8303bf624e8851fac11210f7109d244a1b8534ee18797708a1af7")
	for _, c := range []struct {
		source, text string
		want         bool
	}{
		{`\p{L}`, "\u1c89", false}, {`\p{Cn}`, "\U0002ebf0", true}, {`[^\p{Han}]`, "\U0002ebf0", true}, {`\p{Ll}`, "\u0295", true},
		{`\p{Mn}`, "\U0001171e", true}, {`(?i)ɤ`, "\ua7cb", false}, {`(?i)[ɣ-ɥ]`, "\ua7cb", false}, {`(?i)\x{390}`, "\u1fd3", false},
		{`(?i)^\p{Lu}é[k]$`, "äÉ\u212a", true},
	} {
		if got := assert.Must(compile(c.source)).MatchString(c.text); got != c.want {
			t.Errorf("%s on %+q: got %v, want %v", c.source, c.text, got, c.want)
		}
	}
	_, err := Parse(`\p{Garay}`)
	assert.ErrorContains(t, err, "Garay")
	assert.Equal(t, assert.Must(Parse(`(?i)a[ɤꟋ]b`)).Size, 4)
}

// agreeWithGo holds a pattern against package regexp, which is what the first release used.
func agreeWithGo(t *testing.T, source string, texts ...string) {
	want, wantErr := regexp.Compile(source)
	got, err := compile(source)
	if (err == nil) != (wantErr == nil) {
		t.Fatalf("%q: got %v, want %v", source, err, wantErr)
	}
	if err != nil {
		return
	}
	if size := sizeOf(assert.Must(syntax.Parse(source, syntax.Perl))); got.Size != size {
		t.Fatalf("%q: got size %d, want %d", source, got.Size, size)
	}
	for _, text := range texts {
		if got, want := got.compiled.FindAllString(text, -1), want.FindAllString(text, -1); !slices.Equal(got, want) {
			t.Fatalf("%q on %q: got %q, want %q", source, text, got, want)
		}
	}
}

func needUnicode15(t testing.TB) {
	if unicode.Version != "15.0.0" {
		t.Skip("this Go has Unicode " + unicode.Version)
	}
}

const sample = "aAbBkK\u212asSſéÉσςΣǅǆ\u0345ι1_ -]^\n\\世{2}aab\u2028"

func TestPatternsAgreeWithTheFirstRelease(t *testing.T) {
	needUnicode15(t)
	for _, name := range slices.Concat([]string{"Any", "assigned", "ASCII", "^L", "l_u", "", "^"}, slices.Collect(maps.Keys(unicode.Categories)),
		slices.Collect(maps.Keys(unicode.Scripts)), slices.Collect(maps.Keys(unicode.CategoryAliases))) {
		agreeWithGo(t, `\p{`+name+`}`, sample)
		agreeWithGo(t, `(?i)\P{`+name+`}`, sample)
	}
	tokens := strings.Fields(`a A b k s é É σ ς ǅ 世 1 - ] ^ $ . | | ( ) ) (?i) (?i) (?-i) (?i: (?-i: (?: (?s-i: (?P<n> (?) * + ? {2} {1,3} { } [ [ [^ ] ]
		[a] [Aa] [éÉ] [a-c] [à-þ] [^k] [:alpha:] [:^upper:] [: :] \pN \PM \p{Lt} \p{Zl} \p{^Greek} \w \W \d \S \b \A \Q \E \Q\E \x41 \x{e9} \351 \0 \n \. \] \\ \_ \y`)
	r := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var source strings.Builder
		for range 1 + r.IntN(8) {
			source.WriteString(tokens[r.IntN(len(tokens))])
		}
		agreeWithGo(t, source.String(), sample)
	}
}

func FuzzPattern(f *testing.F) {
	needUnicode15(f)
	f.Add(`(?i)^[^\p{Lt}é-ü[:digit:]]+(?-i:\Qa.\E|\x{3c3})$`, sample)
	f.Add(`(?i:ab[c]|a[bB]é|[k]d)[]-a]`, sample)
	f.Fuzz(func(t *testing.T, source, text string) { agreeWithGo(t, source, text) })
}
