package tensorfile

import (
	"path/filepath"
	"regexp"
)

var (
	snapshotFolder = regexp.MustCompile(`/models--[^/]+/snapshots/[0-9a-f]{40}(/|$)`)
	// Python's huggingface_hub links some of a model's blobs on to a store that all models share.
	blobFile = regexp.MustCompile(`/blobs/([0-9a-f]{40}|([0-9a-f]{2}/)?[0-9a-f]{64})$`)
)

// IsHubBlob reports whether path is a link in a snapshot of the hub's cache to a file that is
// named by its contents. Nothing rewrites such a file, so it is safe to map. A link from any
// other folder does not count, since copying a file onto that would write through it.
func IsHubBlob(path string) bool {
	path, err := filepath.Abs(path)
	if err != nil {
		return false
	}
	folder, folderErr := filepath.EvalSymlinks(filepath.Dir(path))
	file, fileErr := filepath.EvalSymlinks(path)
	return folderErr == nil && fileErr == nil &&
		snapshotFolder.MatchString(filepath.ToSlash(folder)) && blobFile.MatchString(filepath.ToSlash(file))
}
