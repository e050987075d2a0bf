package hub

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/ebbml/ebb/internal/files/atomicfile"
)

var errCorrupt = errors.New("the download is corrupt")

// download fetches a file whose blob's lock the caller holds, and returns the blob's path. What
// arrived before a failure stays in blob.incomplete for the next call to resume.
func (r *remote) download(ctx context.Context, q request, meta metadata) (string, error) {
	blob := r.cache.blob(meta.blob)
	if err := os.MkdirAll(filepath.Dir(blob), 0o777); err != nil {
		return "", err
	}
	f, err := os.OpenFile(blob+".incomplete", os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return "", err
	}
	defer f.Close()
	d := &download{remote: r, wanted: q, meta: meta, file: f, sha256: sha256.New()}
	isETag, err := d.run(ctx)
	if err != nil {
		if errors.Is(err, errCorrupt) || d.done == 0 {
			f.Close()
			os.Remove(f.Name())
		}
		return "", err
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return "", err
	}
	if !isETag {
		blob = r.cache.blob(unhashedBlob(r.commit, q.name))
	}
	return blob, atomicfile.Rename(f.Name(), blob)
}

// hugePage is how much is written at once. Linux caches a file in pieces no larger than
// its writes, and mapped weights are read a tenth faster from huge pages.
const hugePage = 2 << 20

// A download is a file that holds the first done bytes of a blob.
type download struct {
	*remote
	wanted request
	meta   metadata
	file   *os.File
	blocks *bufio.Writer // on file, during a request
	sha256 hash.Hash     // of those bytes
	done   int64
}

// run completes the file and checks it. It reports whether the ETag is the file's hash.
//
// A mirror's ETag can look like a hash and be something else. That differs from a corrupt file only
// in that the hub's listing has the file's hash or, if it has none, that a second download agrees.
func (d *download) run(ctx context.Context) (isETag bool, err error) {
	listed := d.cache.listing(d.commit)[d.wanted.name]
	if !isHash(listed) {
		listed = ""
	}
	// What an earlier run left is of use only if a hash can vouch for it.
	if (isHash(d.meta.etag) || listed != "") && d.meta.size != unknownSize {
		d.done, err = io.Copy(d.sha256, d.file)
	}
	if err == nil && (d.done == 0 || d.done > d.meta.size) {
		err = d.restart()
	}
	var earlier string // the SHA-256 of a whole download
	for err == nil {
		resumed := d.done > 0
		if err = d.complete(ctx); err == nil {
			sum := hex.EncodeToString(d.sha256.Sum(nil))
			switch isETag = d.hasHash(d.meta.etag); {
			case isETag, d.hasHash(listed), listed == "" && !isHash(d.meta.etag), sum == earlier:
				return isETag, nil
			case listed == "" && !d.meta.vouched && earlier == "" && !resumed:
				earlier, err = sum, d.restart()
				continue
			}
			err = fmt.Errorf("%w: its hash is %s, want %s", errCorrupt, sum, cmp.Or(listed, d.meta.etag))
		}
		if errors.Is(err, errCorrupt) && resumed {
			err = d.restart() // the fault may lie in the bytes of the earlier run
		}
	}
	return false, err
}

func (d *download) restart() error {
	d.done = 0
	d.sha256.Reset()
	_, err := d.file.Seek(0, io.SeekStart)
	return errors.Join(err, d.file.Truncate(0))
}

// complete fetches the remaining bytes.
func (d *download) complete(ctx context.Context) error {
	if d.meta.size != unknownSize {
		d.report()
	}
	for d.done != d.meta.size {
		// A try that gets further than any before it earns a fresh set of tries.
		furthest := d.done
		_, err := retry(ctx, d.client.patience, func() (struct{}, error) {
			err := d.request(ctx)
			if errors.Is(err, ErrUnreachable) && d.done > furthest {
				err = nil
			}
			return struct{}{}, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// hasHash reports whether sum is the file's SHA-256, its Git hash or, as on some mirrors, its SHA-1.
func (d *download) hasHash(sum string) bool {
	if !sha1Hex.MatchString(sum) {
		return sum == hex.EncodeToString(d.sha256.Sum(nil))
	}
	git, plain := sha1.New(), sha1.New()
	fmt.Fprintf(git, "blob %d\x00", d.done)
	_, err := io.Copy(io.MultiWriter(git, plain), io.NewSectionReader(d.file, 0, d.done))
	return err == nil && (sum == hex.EncodeToString(git.Sum(nil)) || sum == hex.EncodeToString(plain.Sum(nil)))
}

// request asks once for the remaining bytes. It starts at the hub each time,
// because the signed address that the hub redirects to expires.
func (d *download) request(ctx context.Context) error {
	c := d.client
	resp, err := c.send(ctx, http.MethodGet, resolvePath(c.model, d.commit, d.wanted.name), d.done, c.patience.stall)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK: // the server may have ignored the range
		if err := d.restart(); err != nil {
			return err
		}
	case http.StatusPartialContent:
		if got := resp.Header.Get("Content-Range"); !strings.HasPrefix(got, fmt.Sprintf("bytes %d-", d.done)) {
			return fmt.Errorf("%w: asked for the bytes from %d on, and got %.80q", errCorrupt, d.done, got)
		}
	case http.StatusRequestedRangeNotSatisfiable:
		if d.meta.size == unknownSize { // the last try may have been cut at the very end
			return cmp.Or(d.restart(), c.networkError(io.ErrUnexpectedEOF))
		}
		return fmt.Errorf("%w: it ends at %d of the %d bytes announced", errCorrupt, d.done, d.meta.size)
	default:
		return c.statusError(resp)
	}
	if coding := resp.Header.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return fmt.Errorf("%s sends the file as %.40q, though it was asked not to encode it", resp.Request.URL.Host, coding)
	}
	if d.meta.size == unknownSize {
		d.meta.size = wholeSize(resp)
	}
	d.blocks = bufio.NewWriterSize(d.file, hugePage)
	_, err = io.CopyBuffer(d, resp.Body, make([]byte, 256<<10))
	// The disk's error comes first: a retry would leave a gap that the hash cannot see.
	if err := cmp.Or(d.blocks.Flush(), err); err != nil {
		return err
	}
	if d.meta.size == unknownSize {
		d.meta.size = d.done // the body has ended as it should
		d.report()
	}
	if d.done < d.meta.size {
		return c.networkError(io.ErrUnexpectedEOF)
	}
	return nil
}

// wholeSize returns the size of the file that a response is all or part of, or unknownSize.
func wholeSize(resp *http.Response) int64 {
	if resp.StatusCode == http.StatusOK {
		return max(resp.ContentLength, unknownSize)
	}
	_, total, _ := strings.Cut(resp.Header.Get("Content-Range"), "/")
	if size, err := strconv.ParseUint(total, 10, 63); err == nil {
		return int64(size)
	}
	return unknownSize
}

// Write appends p to the file.
func (d *download) Write(p []byte) (int, error) {
	if d.meta.size != unknownSize && int64(len(p)) > d.meta.size-d.done {
		return 0, fmt.Errorf("%w: it runs past the %d bytes announced", errCorrupt, d.meta.size)
	}
	n, err := d.blocks.Write(p)
	d.sha256.Write(p[:n])
	d.done += int64(n)
	d.report()
	return n, err
}

func (d *download) report() {
	d.wanted.progress(Progress{File: d.wanted.name, Done: d.done, Total: d.meta.size})
}
