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

// Keys lists every key as SECTION.NAME, and the sections that are lists by their names.
func Keys() []string {
	var keys []string
	for section := range reflect.TypeFor[Config]().Fields() {
		switch prefix := section.Tag.Get("yaml"); {
		case prefix == "":
		case section.Type.Kind() == reflect.Slice:
			keys = append(keys, prefix)
		default:
			for _, name := range keyNames(section.Type) {
				keys = append(keys, prefix+"."+name)
			}
		}
	}
	return keys
}

// suggestKeys returns advice on an unknown name under parent. If about a third of the name or less differs from a key of
// that section, or from a key of another section, it offers that key. Otherwise it lists the keys of the section.
func suggestKeys(parent, name string, section reflect.Type) string {
	name = name[:min(len(name), 64)]
	prefix := strings.TrimPrefix(parent+".", ".")
	var candidates []string
	for _, sibling := range keyNames(section) {
		candidates = append(candidates, prefix+sibling)
	}
	if !strings.ContainsAny(parent, ".[") {
		candidates = append(candidates, Keys()...)
	}
	distance := func(key string) int {
		return min(editDistance(prefix+name, key), 1+2*editDistance(name, key[strings.LastIndexByte(key, '.')+1:]))
	}
	nearest := slices.MinFunc(candidates, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	lastLevel := name[strings.LastIndexByte(name, '.')+1:]
	if distance(nearest) <= (len(lastLevel)+2)/3 {
		return "the nearest valid key is " + nearest
	}
	return "the valid keys there are " + strings.Join(keyNames(section), ", ")
}

// editDistance returns the Levenshtein distance between two strings, counted in bytes.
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
