package test

// This file holds the manual to itself and to the program.

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

// codeBlocks finds the language and the text of each.
func codeBlocks() *regexp.Regexp { return regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$") }

// prose is a page without its blocks of code.
func prose(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	assert.NoError(t, err)
	return codeBlocks().ReplaceAllString(string(text), "")
}

// anchors names a page's headings as GitHub does.
func anchors(page string) (names []string) {
	dropped := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestTheManualsLinksResolve(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatal("there are no pages", err)
	}
	links := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for _, page := range append(pages, "../README.md") {
		for _, link := range links.FindAllStringSubmatch(prose(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which is missing", page, link[1])
			} else if link[2] != "" && !slices.Contains(anchors(prose(t, target)), link[2]) {
				t.Errorf("%s links to #%s in %s, which has no such heading", page, link[2], target)
			}
		}
	}
}
