package model

// The validator checks and indexes the usual places of a schema before it compiles any. Other places it either never
// checks, or indexes when a reference first leads there, in the order of a map. One node could then take a schema
// that another refuses, so references are held to the usual places beforehand.

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/waybill-broker/waybill/client/op/canon"
)

const usualStep = `not|items|additionalProperties|(allOf|anyOf|oneOf)/(0|[1-9][0-9]*)|(definitions|properties|patternProperties)/[^/]*`

var (
	knownDraft = regexp.MustCompile(`^https?://json-schema\.org/(draft-0[467]/|draft/2019-09/|draft/2020-12/|)schema#?$`)
	oldPlace   = regexp.MustCompile(`^(/(` + usualStep + `))*$`)
	newPlace   = regexp.MustCompile(`^(/(` + usualStep + `|\$defs/[^/]*))*$`)
)

// draft is a schema's $schema, or "" for the latest.
type draft string

func (d draft) hasDefs() bool { return !strings.Contains(string(d), "draft-0") }
func (d draft) latest() bool  { return d.hasDefs() && !strings.Contains(string(d), "2019") }

func checkReferences(root canon.Value) error {
	d := draft(root.Field("$schema").Text)
	if d != "" && !knownDraft.MatchString(string(d)) {
		return errors.New("a schema may refer only to itself, and $schema to draft 4, 6, 7, 2019-09 or 2020-12")
	}
	return d.checkAll(root.Items)
}

// checkAll checks a schema's keywords, or the schemas in a list.
func (d draft) checkAll(values []canon.Value) error {
	for _, v := range values {
		if err := d.check(v); err != nil {
			return err
		}
	}
	return nil
}

func (d draft) check(keyword canon.Value) error {
	switch keyword.Name {
	case "const", "enum", "default", "examples":
		return nil
	case "$ref":
		return d.checkTarget(keyword.Text)
	case "$dynamicRef", "$recursiveRef":
		return errors.New("use $ref in place of $dynamicRef and $recursiveRef")
	case "$schema":
		if draft(keyword.Text) != d {
			return errors.New("a schema has one draft: give $schema only at its top")
		}
	case "additionalItems":
		if d.latest() && keyword.Kind == canon.Object {
			return errors.New("additionalItems is no part of draft 2020-12: use prefixItems and items")
		}
	case "properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas", "dependentRequired":
		for _, named := range keyword.Items {
			if err := d.checkAll(named.Items); err != nil {
				return err
			}
		}
		return nil
	}
	return d.checkAll(keyword.Items)
}

func (d draft) checkTarget(ref string) error {
	place, home := oldPlace, "definitions"
	if d.hasDefs() {
		place, home = newPlace, "$defs"
	}
	_, fragment, _ := strings.Cut(ref, "#")
	pointer, err := url.PathUnescape(fragment)
	if err != nil || strings.HasPrefix(pointer, "/") && !place.MatchString(pointer) {
		return fmt.Errorf("$ref cannot lead to %s: move that part under %s", canon.Quote(ref), home)
	}
	return nil
}
