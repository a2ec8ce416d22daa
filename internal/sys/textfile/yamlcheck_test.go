package textfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestCheckYAML(t *testing.T) {
	doubling := "a0: &a0 x\n"
	for i := range 100 {
		doubling += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for text, want := range map[string]string{
		"":                                    "",
		"%YAML 1.2\n---\na: 1\n---\n# end\n":  "",
		"a: &x [1, 2]\nb: *x\n":               "",
		"a: [\n":                              "",
		"# " + strings.Repeat("[-", 500):      "",
		"a: 1\n---\nb: 2\n":                   "line 3: a second document",
		"a:\n " + strings.Repeat("[", 100000): "line 2: values are nested too deeply",
		strings.Repeat("- ", 100000):          "nested too deeply",
		"a: '!b'\nc: !d e":                    "line 2: YAML takes a leading !",
		"a: &x [*x]":                          "aliases",
		doubling:                              "aliases",
	} {
		if err := CheckYAML(text); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.40q: %v, want %q", text, err, want)
		}
	}
}

func FuzzCheckYAML(f *testing.F) {
	f.Add("a: &x [1, {b: 2}]\nc: *x\n---\n? d\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, tooDeep := CheckYAMLDepth(text); CheckYAML(text) == nil && tooDeep != nil {
			t.Error("it passed, though", tooDeep)
		}
	})
}

func TestATabIndentsAsFarAsTheSpacesAroundIt(t *testing.T) {
	for text, want := range map[string]string{
		"a:\n\t- b: 1\n    c: 2\n": "a:\n  - b: 1\n    c: 2\n",
		"a:\n\t- b\n    - c\n":     "a:\n    - b\n    - c\n",
		"a:\n\tb: 1\n    c: 2\n":   "a:\n    b: 1\n    c: 2\n",
	} {
		if got := YAMLSpaces(text); got != want {
			t.Errorf("%q became %q", text, got)
		}
	}
}
