//go:build !unix

package descriptors

// processLimit finds none: on Windows, sockets and files do not share a limit.
func processLimit() (limit uint64, limited bool) { return 0, false }
