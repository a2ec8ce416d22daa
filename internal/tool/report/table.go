package report

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Table has names in its first column and figures in the others. No row is longer than Head.
type Table struct {
	Head []string
	Rows [][]string
}

// WriteText prints the table in columns for a terminal, without any control character that its cells hold.
func (t *Table) WriteText(w io.Writer) error {
	rows := append([][]string{t.Head}, t.Rows...)
	widths := make([]int, len(t.Head))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		for i, cell := range row {
			if cell = strings.Map(printable, cell); i == 0 {
				fmt.Fprintf(&text, "%-*s", widths[i], cell)
			} else {
				fmt.Fprintf(&text, "  %*s", widths[i], cell)
			}
		}
		text.WriteByte('\n')
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return unicode.ReplacementChar
}

// Count writes a whole number with commas between its thousands.
func Count[T ~int | ~int64 | ~uint64](n T) string {
	digits := fmt.Sprintf("%d", n)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Short writes a figure to three digits, as in 0.25, 12.5, 340k or 1.2M.
func Short(v float64) string {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	suffix := ""
	for _, next := range []string{"k", "M", "G"} {
		if math.Abs(v) >= 1000 {
			v, suffix = v/1000, next
		}
	}
	return strconv.FormatFloat(v, 'f', -1, 32) + suffix
}
