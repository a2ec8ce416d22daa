package rig

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Table prints a Markdown table that also lines up in a terminal. Every row is as long as the header.
func (r *Rig) Table(header []string, rows [][]string) {
	widths := make([]int, len(header))
	for _, row := range append([][]string{header}, rows...) {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	line := func(row []string) string {
		text := "|"
		for i, cell := range row {
			text += fmt.Sprintf(" %-*s |", widths[i], strings.ReplaceAll(cell, "|", `\|`))
		}
		return text
	}
	rule := make([]string, len(header))
	for i, width := range widths {
		rule[i] = strings.Repeat("-", width)
	}
	lines := []string{line(header), line(rule)}
	for _, row := range rows {
		lines = append(lines, line(row))
	}
	r.Printf("%s", strings.Join(lines, "\n"))
}

// Count writes a count or a rate to three significant digits, as 1,230,000.
func Count(n float64) string {
	if n >= 1000 {
		unit := math.Pow(10, math.Floor(math.Log10(n))-2)
		n = math.Round(n/unit) * unit
	}
	digits := strconv.FormatFloat(n, 'f', 0, 64)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// Delay writes a duration in microseconds or milliseconds.
func Delay(d time.Duration) string {
	if d < time.Millisecond {
		return fmt.Sprintf("%.0f µs", d.Seconds()*1e6)
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1e3)
}

// Percent writes a share, such as a Sample's CPU use.
func Percent(share float64) string { return fmt.Sprintf("%.0f%%", share*100) }

// MiB writes a number of bytes.
func MiB(bytes float64) string { return fmt.Sprintf("%.1f MiB", bytes/(1<<20)) }
