package textfile

import "strings"

// YAMLSpaces turns the tabs and no-break spaces that YAML forbids in indentation, or takes for text after a
// separator, into spaces. Lines keep their numbers.
func YAMLSpaces(text string) string {
	var out strings.Builder
	indents := strings.NewReplacer("\t", indentStep(text), "\u00a0", " ")
	separators := strings.NewReplacer("\t", " ", ":\u00a0", ": ", "-\u00a0", "- ", ",\u00a0", ", ")
	for line := range strings.Lines(text) {
		body := strings.TrimLeft(line, " \t\u00a0")
		out.WriteString(indents.Replace(line[:len(line)-len(body)]))
		out.WriteString(strings.TrimRight(separators.Replace(body), " \u00a0\n"))
		out.WriteByte('\n')
	}
	return out.String()
}

// indentStep returns the spaces that a tab stands for, which are those of the first line that spaces indent. If that line
// continues a list item that a tab indents, the width of the item's "- " is subtracted.
func indentStep(text string) string {
	previous := ""
	for line := range strings.Lines(text) {
		if body := strings.TrimLeft(line, " "); body != line && body != "" && !strings.ContainsAny(body[:1], "#\t\n") {
			width := len(line) - len(body)
			if strings.HasPrefix(previous, "\t- ") && body[0] != '-' {
				width = max(1, width-len("- "))
			}
			return line[:min(width, 8)]
		}
		previous = line
	}
	return "  "
}
