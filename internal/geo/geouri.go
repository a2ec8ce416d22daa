package geo

// This file reads geo: URIs, as RFC 5870 defines them and as Android extends them.

import (
	"fmt"
	"net/url"
	"strings"
)

// placeFromURI reads what follows "geo:". A position in Android's q= is the place that was shared, and wins over the
// one before it, which only centres the map.
func (a *Atlas) placeFromURI(text string) (*Place, error) {
	path, query, _ := strings.Cut(text, "?")
	position, parameters, _ := strings.Cut(path, ";")
	if crs, found := parameter(parameters, ";", "crs"); found && !strings.EqualFold(crs, "wgs84") && !a.forStoredText() {
		return nil, fmt.Errorf("crs=%s is not WGS 84: transform the position, and leave crs out", quote(crs))
	}
	n, err := numbers(position, 2, 3, placeForms)
	if err != nil {
		return nil, err
	}
	if search, found := parameter(query, "&", "q"); found {
		if pin, err := numbers(withoutLabel(search), 2, 2, placeForms); err == nil {
			return At(pin[0], pin[1])
		}
		if n[0] == 0 && n[1] == 0 && !a.forStoredText() {
			return nil, fmt.Errorf("q=%s is a search, and not a position: write geo:LAT,LON", quote(search))
		}
	}
	return At(n[0], n[1])
}

// parameter finds NAME=VALUE in a list. It does not use url.ParseQuery, which drops a value whose label has a % or a ;.
func parameter(list, separator, name string) (value string, found bool) {
	for pair := range strings.SplitSeq(list, separator) {
		if key, value, _ := strings.Cut(pair, "="); strings.EqualFold(strings.TrimSpace(key), name) {
			return strings.TrimSpace(value), true
		}
	}
	return "", false
}

// withoutLabel takes LAT,LON from LAT,LON(LABEL), LABEL@LAT,LON or loc:LAT,LON.
func withoutLabel(search string) string {
	if decoded, err := url.QueryUnescape(search); err == nil {
		search = decoded
	}
	search, _, _ = strings.Cut(search, "(")
	return strings.TrimPrefix(search[strings.LastIndexByte(search, '@')+1:], "loc:")
}
