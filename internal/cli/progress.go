package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// progressBar returns the functions that draw a bar and remove it. show is nil unless standard error is a terminal.
func progressBar(cmd *cobra.Command) (show func(label string, done, total int), remove func()) {
	screen, ok := cmd.ErrOrStderr().(*os.File)
	if !ok || !term.IsTerminal(int(screen.Fd())) {
		return nil, func() {}
	}
	bar := progressbar.NewOptions(1, progressbar.OptionSetWriter(screen), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetWidth(25), progressbar.OptionClearOnFinish())
	shown := ""
	return func(label string, done, total int) {
		if label != shown {
			shown = label
			bar.Reset()
			bar.ChangeMax(total)
			bar.Describe(label)
		}
		_ = bar.Set(done)
	}, func() { _ = bar.Finish() }
}
