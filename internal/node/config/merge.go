package config

// This file lays one config over another, and writes the result as YAML.

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var plainKey = regexp.MustCompile(`^[A-Za-z][\w-]*$`)

// Merge returns the text of overlay, with each SECTION.NAME key of base that overlay does not set and that is not in
// dropped. It also lists those keys. Comments are not kept, and values are not checked. Errors call base by name.
func Merge(name, base, overlay string, dropped []string) (text string, kept []string, err error) {
	position := func(line int) string { return name + ":" + strconv.Itoa(line) }
	old, err := parseYAML(base, position)
	if err != nil {
		return "", nil, err
	}
	merged, err := parseYAML(overlay, position)
	if err != nil {
		return "", nil, err
	}
	if err := requireMapping(old); err != nil {
		return "", nil, err
	}
	for _, section := range old.entries {
		sectionName := normalizeKey(section.name)
		if slices.Contains(Keys(), sectionName) {
			kept = append(kept, mergeNamedItems(merged, sectionName, section.value, dropped)...)
			continue
		}
		if err := requireMapping(section.value); err != nil {
			return "", nil, err
		}
		for _, e := range section.value.entries {
			e.name = normalizeKey(e.name)
			key := sectionName + "." + e.name
			if slices.Contains(dropped, key) || merged.child(sectionName).child(e.name) != nil {
				continue
			}
			if merged.child(sectionName) == nil {
				merged.entries = append(merged.entries, entry{name: sectionName, value: &value{kind: mapping}})
			}
			target := merged.child(sectionName)
			target.entries = append(target.entries, e)
			kept = append(kept, key)
		}
	}
	return strings.Join(merged.yamlLines(), "\n") + "\n", kept, nil
}

// mergeNamedItems adds the items of a section that is a list, such as bridges, unless merged has one of the same name.
// It returns their keys, as SECTION.NAME.
func mergeNamedItems(merged *value, section string, old *value, dropped []string) (kept []string) {
	items := old.items
	if old.kind != list && old.kind != null {
		items = []*value{old}
	}
	for _, item := range items {
		key, target := section+"."+item.itemName(), merged.child(section)
		replaced := target != nil && slices.ContainsFunc(target.items, func(other *value) bool { return other.itemName() == item.itemName() })
		if replaced || slices.Contains(dropped, section) || slices.Contains(dropped, key) {
			continue
		}
		if target == nil {
			target = &value{kind: list}
			merged.entries = append(merged.entries, entry{name: section, value: target})
		}
		target.items, kept = append(target.items, item), append(kept, key)
	}
	return kept
}

func (v *value) itemName() string {
	for _, e := range v.entries {
		if normalizeKey(e.name) == "name" {
			return e.value.text
		}
	}
	return ""
}

func requireMapping(v *value) error {
	if v.kind == mapping || v.kind == null {
		return nil
	}
	return fmt.Errorf("%s: this takes keys, written as \"key: value\"", v.position)
}

// child returns the value of a mapping's key. It returns nil if there is no such key, or if v is nil.
func (v *value) child(name string) *value {
	if v == nil {
		return nil
	}
	for _, e := range v.entries {
		if e.name == name {
			return e.value
		}
	}
	return nil
}

// isBlock reports whether the value is written on lines of its own. Mappings are, and so are the lists that hold them.
func (v *value) isBlock() bool {
	return len(v.entries) > 0 || slices.ContainsFunc(v.items, func(item *value) bool { return item.kind == mapping })
}

// yamlLines writes the value so that parseYAML reads the same value back.
func (v *value) yamlLines() []string {
	if !v.isBlock() {
		if v.unquoted {
			return []string{v.text}
		}
		return []string{v.json()}
	}
	var lines []string
	add := func(first string, nested []string) {
		lines = append(lines, first)
		for _, line := range nested {
			lines = append(lines, "  "+line)
		}
	}
	for _, item := range v.items {
		itemLines := item.yamlLines()
		add("- "+itemLines[0], itemLines[1:])
	}
	for _, e := range v.entries {
		key := e.name
		if !plainKey.MatchString(key) {
			key = quoteJSON(key)
		}
		if e.value.isBlock() {
			add(key+":", e.value.yamlLines())
		} else {
			add(key+": "+e.value.yamlLines()[0], nil)
		}
	}
	return lines
}
