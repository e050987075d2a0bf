//go:build unix

package atomicfile_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb/internal/files/atomicfile"
)

func TestTheNextWriteRemovesWhatAKillLeft(t *testing.T) {
	const stallIn = "EBB_TEST_STALL_IN"
	if path := os.Getenv(stallIn); path != "" {
		folder, _, _ := atomicfile.MkdirTemp(filepath.Dir(path))
		write(t, filepath.Join(folder, "inside"), "text")
		t.Fatal(atomicfile.Write(path, func(io.Writer) error {
			fmt.Println("writing")
			_, err := io.Copy(io.Discard, os.Stdin)
			return err
		}))
	}
	dir := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), stallIn+"="+filepath.Join(dir, "step 1"))
	in, _ := child.StdinPipe()
	defer in.Close()
	out, _ := child.StdoutPipe()
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "writing\n" {
		t.Fatalf("the child says %q, %v", line, err)
	}
	path := filepath.Join(dir, "step 2")
	write(t, path, "text")
	if entries, _ := os.ReadDir(dir); len(entries) != 3 {
		t.Errorf("while the other save is alive, the folder holds %v", entries)
	}
	_, _ = child.Process.Kill(), child.Wait()
	write(t, path, "text")
	wantOnly(t, path, "text")
}

func TestOtherFilesAreNotLitter(t *testing.T) {
	dir, random := t.TempDir(), strings.Repeat("A", 26)
	cases := []struct {
		name string
		age  time.Duration
		kept bool
	}{
		{".ebb-00000000-" + random + ".tmp", time.Minute, true}, // another machine may be writing it
		{".ebb-00000001-" + random + ".tmp", time.Hour, false},
		{"." + random + ".tmp", time.Hour, true},
		{".ebb-notes.tmp", time.Hour, true},
	}
	for _, c := range cases {
		path := filepath.Join(dir, c.name)
		if os.WriteFile(path, nil, 0o600) != nil || os.Chtimes(path, time.Time{}, time.Now().Add(-c.age)) != nil {
			t.Fatal("cannot make", path)
		}
	}
	write(t, filepath.Join(dir, "file"), "text")
	for _, c := range cases {
		if _, err := os.Stat(filepath.Join(dir, c.name)); (err == nil) != c.kept {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestWritesInOneFolderLeaveEachOtherAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 25 {
				if err := atomicfile.Write(path, func(io.Writer) error { return nil }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	wantOnly(t, path, "")
}
