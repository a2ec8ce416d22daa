package config

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// keyNames lists the keys directly under a section.
func keyNames(section reflect.Type) []string {
	var names []string
	for field := range section.Fields() {
		if name := field.Tag.Get("yaml"); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// Keys lists every key as SECTION.NAME.
func Keys() []string {
	var keys []string
	for section := range reflect.TypeFor[Config]().Fields() {
		if prefix := section.Tag.Get("yaml"); prefix != "" {
			for _, name := range keyNames(section.Type) {
				keys = append(keys, prefix+"."+name)
			}
		}
	}
	return keys
}

// nearestKey guesses what was meant by name under parent: a sibling, or the same name in another section.
func nearestKey(parent, name string, section reflect.Type) string {
	name = name[:min(len(name), 64)]
	prefix := strings.TrimPrefix(parent+".", ".")
	var candidates []string
	for _, sibling := range keyNames(section) {
		candidates = append(candidates, prefix+sibling)
	}
	if !strings.Contains(parent, ".") {
		candidates = append(candidates, Keys()...)
	}
	distance := func(key string) int {
		return min(editDistance(prefix+name, key), 1+2*editDistance(name, key[strings.LastIndexByte(key, '.')+1:]))
	}
	return slices.MinFunc(candidates, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
}

// editDistance is Levenshtein's, on bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal, row[j+1] = row[j+1], min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
