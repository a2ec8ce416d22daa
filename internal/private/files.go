package private

// This file writes and reads the files. Each has a random name, and exists for as long as a row names it.

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const (
	// A file passes through this many buffers, so that one is hashed while the next is read and written.
	copyBuffers = 4
	// syncBytes is how much is written before the disk is set to work on it.
	syncBytes = 8 << 20
)

// ErrDamaged is the error of reading a file that no longer matches its digest. The node then fetches it again.
var ErrDamaged = errors.New("this node's copy of the file is damaged")

func dirName(scope []byte) string { return hex.EncodeToString(scope) }

func (v *Vault) path(it *Item) string { return filepath.Join(v.dir, string(it.Content)) }

// Upload is a file on disk that no row may name yet. Its Item has the Digest, Size, Salt and Content.
type Upload struct {
	Item
	vault *Vault
}

// Release has the file removed unless a row names it. Call it once any such row is on disk.
func (u *Upload) Release() {
	v := u.vault
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.open, string(u.Content))
	v.filesChanged = true
}

// Receive writes a file of up to op.MaxFileBytes to the disk.
func (v *Vault) Receive(content io.Reader, salt op.Hash) (_ *Upload, err error) {
	u := &Upload{Item: Item{Ref: Ref{Kind: File}, Salt: salt, Content: []byte(rand.Text())}, vault: v}
	v.mu.Lock()
	v.open[string(u.Content)] = true
	v.mu.Unlock()
	defer func() {
		if err != nil {
			_ = v.opt.Replicas.Remove(v.path(&u.Item)) // If this fails, the file is collected later.
			u.Release()
		}
	}()
	if !durable.Exists(v.dir) {
		if err := os.MkdirAll(v.dir, 0o700); err != nil {
			return nil, err
		}
		durable.SyncDir(filepath.Dir(v.dir))
		durable.SyncDir(v.opt.Dir)
	}
	file, err := os.OpenFile(v.path(&u.Item), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	digest := op.NewFileDigest(salt)
	u.Size, err = v.copyFile(file, digest, content)
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	durable.SyncDir(v.dir)
	if err := v.opt.Replicas.Copy(v.path(&u.Item)); err != nil {
		return nil, err
	}
	u.Digest = op.Hash(digest.Sum(nil))
	return u, nil
}

// copyFile writes and syncs a file. Hashing and syncing go on beside the copy, on goroutines of their own.
func (v *Vault) copyFile(file *os.File, digest hash.Hash, content io.Reader) (size int64, err error) {
	free, filled, syncDue, synced := make(chan []byte, copyBuffers), make(chan []byte, copyBuffers), make(chan struct{}, 1), make(chan error)
	for range copyBuffers {
		free <- nil
	}
	go func() {
		defer close(free)
		for buffer := range filled {
			digest.Write(buffer)
			free <- buffer
		}
	}()
	go func() {
		var failure error
		for range syncDue {
			failure = errors.Join(failure, file.Sync())
		}
		synced <- errors.Join(failure, file.Sync())
	}()
	for end := false; !end && err == nil; {
		buffer := <-free
		if buffer == nil {
			buffer = make([]byte, chunkBytes)
		}
		var n int
		n, end, err = readChunkOrEnd(content, buffer[:chunkBytes])
		filled <- buffer[:n]
		size += int64(n)
		switch {
		case err != nil:
		case size > op.MaxFileBytes:
			err = RefuseTooLarge()
		case v.opt.Store.DiskLow():
			err = op.Refuse(op.Overloaded, "%v: try again when it has room", errDiskLow)
		default:
			_, err = file.Write(buffer[:n])
		}
		if size%syncBytes == 0 {
			signal(syncDue)
		}
	}
	close(filled)
	close(syncDue)
	for range free { // It ends when all has been hashed.
	}
	return size, errors.Join(err, <-synced)
}

// readChunkOrEnd reads until the buffer is full or the content ends. Unlike io.ReadFull, it tells the end from a body that was cut short.
func readChunkOrEnd(content io.Reader, buffer []byte) (n int, end bool, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = content.Read(buffer[n:])
		n += more
	}
	if err == io.EOF { // A Reader returns io.EOF itself at the end.
		return n, true, nil
	}
	return n, false, err
}

// RefuseTooLarge is the refusal of a file over the limit.
func RefuseTooLarge() *op.Refusal {
	return op.Refuse(op.TooLarge, "the file is over the limit of %d bytes: split it", op.MaxFileBytes)
}

// download reads the chunks of a file in order.
type download struct {
	current *bytes.Reader
	chunks  chan chan chunk
}

func (d *download) Read(p []byte) (int, error) {
	for d.current.Len() == 0 {
		next, more := <-d.chunks
		if !more {
			return 0, io.EOF
		}
		c := <-next
		if c.err != nil {
			return 0, c.err
		}
		d.current.Reset(c.content)
	}
	return d.current.Read(p)
}

// Open reads a file that is held. If that does not match its digest, the last Read fails with ErrDamaged and gives nothing.
func (v *Vault) Open(it *Item) (io.ReadCloser, error) {
	file, err := os.Open(v.path(it))
	if errors.Is(err, os.ErrNotExist) {
		return nil, v.discard(it)
	}
	if err != nil {
		return nil, err
	}
	return &checkedFile{file: file, vault: v, item: it, digest: op.NewFileDigest(it.Salt), left: it.Size}, nil
}

// discard removes a damaged file, so that it is wanted again.
func (v *Vault) discard(it *Item) error {
	v.opt.Log.Error("a private file is damaged or gone, and will be fetched again from another reader's node", "asset", it.Asset, "name", it.Name)
	_ = v.opt.Replicas.Remove(v.path(it)) // It may be gone already.
	v.mu.Lock()
	v.filesChanged = true
	v.mu.Unlock()
	signal(v.cleanDue)
	return fmt.Errorf("%w: try again once it has been fetched anew", ErrDamaged)
}

type checkedFile struct {
	file   *os.File
	vault  *Vault
	item   *Item
	digest hash.Hash
	left   int64
}

func (f *checkedFile) Read(p []byte) (int, error) {
	if f.left == 0 {
		return 0, io.EOF
	}
	n, err := f.file.Read(p[:min(int64(len(p)), f.left)])
	f.digest.Write(p[:n])
	f.left -= int64(n)
	if errors.Is(err, io.EOF) || f.left == 0 && op.Hash(f.digest.Sum(nil)) != f.item.Digest {
		return 0, f.vault.discard(f.item)
	}
	return n, err
}

func (f *checkedFile) Close() error { return f.file.Close() }
