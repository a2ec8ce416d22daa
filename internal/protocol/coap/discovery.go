package coap

// This file answers GET /.well-known/core (RFC 6690) with the topics whose retained messages the client may read.

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/plgd-dev/go-coap/v3/message"

	"github.com/waybill-broker/waybill/internal/protocol/coap/wire"
)

const (
	// maxLinks and maxLinkBytes bound the list. The href filter narrows it to a branch.
	maxLinks     = 1000
	maxLinkBytes = 128 << 10

	topicsPath = "/" + topicsRoot
	// topicsType is the resource type of a publish-subscribe broker.
	topicsType = "core.ps"
)

func (s *Server) discover(r *request) (d *download, problem *wire.Message) {
	href := cmp.Or(r.href, "*")
	var links []string
	if matchesFilter(href, topicsPath) && matchesFilter(cmp.Or(r.resourceType, "*"), topicsType) {
		links = append(links, "<"+topicsPath+`>;rt="`+topicsType+`"`)
	}
	if r.resourceType == "" { // A topic has none.
		names, refusal := s.Broker.RetainedTopics(r.reader, topicFilterOf(href), maxLinks)
		if refusal != nil {
			return nil, refused(refusal)
		}
		size := 0
		for _, name := range names {
			if matchesFilter(href, topicsPath+"/"+name) && size+len(name) <= maxLinkBytes {
				link := "<" + pathOf(name) + ">;obs"
				links, size = append(links, link), size+len(link)
			}
		}
	}
	return &download{body: []byte(strings.Join(links, ",")), format: new(uint32(message.AppLinkFormat))}, nil
}

// matchesFilter compares a value with a filter, which may end in * (RFC 6690, section 4.1).
func matchesFilter(filter, value string) bool {
	start, isPrefix := strings.CutSuffix(filter, "*")
	return value == filter || isPrefix && strings.HasPrefix(value, start)
}

// topicFilterOf returns a topic filter that covers all the topics that an href filter matches.
func topicFilterOf(href string) string {
	name, found := strings.CutPrefix(href, topicsPath+"/")
	switch {
	case !found || name == "":
		return "#"
	case strings.HasSuffix(name, "*"):
		return name[:strings.LastIndexByte(name, '/')+1] + "#"
	}
	return name
}

func pathOf(name string) string {
	path := []string{topicsPath}
	for level := range strings.SplitSeq(name, "/") {
		path = append(path, url.PathEscape(level))
	}
	return strings.Join(path, "/")
}
