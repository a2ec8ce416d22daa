//go:build !unix

package durable

// tryLock has nothing to do, because Windows refuses to remove a file that its writer has open.
func tryLock(string) (unlock func(), err error) { return func() {}, nil }
