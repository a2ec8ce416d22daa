package locate

import (
	"fmt"
	"strconv"
	"strings"
)

// Pointer is a JSON pointer (RFC 6901), as its steps.
type Pointer []string

// ParsePointer reads a pointer such as /position/0.
func ParsePointer(text string) (Pointer, error) {
	rest, ok := strings.CutPrefix(strings.TrimSpace(text), "/")
	if !ok {
		return nil, fmt.Errorf("%q is not a JSON pointer: write it as /position/lat", text)
	}
	if strings.Count(rest, "~") != strings.Count(rest, "~0")+strings.Count(rest, "~1") {
		return nil, fmt.Errorf("%q is not a JSON pointer: write ~0 for a ~ in a name, and ~1 for a /", text)
	}
	steps, unescape := strings.Split(rest, "/"), strings.NewReplacer("~1", "/", "~0", "~")
	for i, step := range steps {
		steps[i] = unescape.Replace(step)
	}
	return steps, nil
}

func (p Pointer) find(v value) value {
	for _, step := range p {
		var object map[string]value
		if decodes(v, &object) {
			v = object[step]
			continue
		}
		var array []value
		i, err := strconv.Atoi(step)
		if err != nil || i < 0 || !decodes(v, &array) || i >= len(array) {
			return nil
		}
		v = array[i]
	}
	return v
}
