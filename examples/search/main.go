// Command search finds the passages in a folder of documents that best answer a query.
//
//	go run ./examples/search docs "How do I limit memory?"
//
// It cuts each text file into overlapping passages, and embeds them. For a query it takes the
// passages with the nearest vectors, and a reranker, which is slower and more exact, picks the
// best of those. With no query on the command line, it reads one from each line of standard
// input, so that the folder is indexed only once.
//
// The two models, 91 MB each, are downloaded on the first run. To put them inside the program,
// download them into this folder:
//
//	for m in sentence-transformers/all-MiniLM-L6-v2 cross-encoder/ms-marco-MiniLM-L6-v2; do
//		hf download $m --local-dir models/$m --include '*.json' --include model.safetensors
//	done
//
// Then import embed and io/fs, and replace the function open with these lines:
//
//	//go:embed models
//	var files embed.FS
//
//	func open(_ context.Context, name string) (*hub.Repo, error) {
//		folder, err := fs.Sub(files, "models/"+name)
//		return hub.FromFS(folder), err
//	}
//
// CGO_ENABLED=0 go build then gives one static binary, which needs no network and writes no file.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models"
	"github.com/ebbml/ebb/models/task"
)

type config struct {
	embedder, reranker string
	candidates, top    int
	folder, query      string
}

func main() {
	var c config
	flag.StringVar(&c.embedder, "embedder", "sentence-transformers/all-MiniLM-L6-v2", "the embedding model's `name` on the Hugging Face hub, or its folder")
	flag.StringVar(&c.reranker, "reranker", "cross-encoder/ms-marco-MiniLM-L6-v2", "the reranker's `name` or folder")
	flag.IntVar(&c.candidates, "candidates", 30, "how many passages to rerank")
	flag.IntVar(&c.top, "top", 3, "how many passages to print")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: search [flags] FOLDER [QUERY]")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() < 1 || flag.NArg() > 2 || c.top < 1 || c.candidates < c.top {
		fmt.Fprintln(os.Stderr, "search: give any flags, a folder, and a query in quotes; -top must be from 1 to -candidates")
		flag.Usage()
		os.Exit(2)
	}
	c.folder, c.query = flag.Arg(0), flag.Arg(1)
	if err := run(context.Background(), c, os.Stdin, os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "search:", err)
		os.Exit(1)
	}
}

func open(ctx context.Context, name string) (*hub.Repo, error) {
	return hub.Open(ctx, name)
}

func run(ctx context.Context, c config, stdin io.Reader, stdout, stderr io.Writer) error {
	if _, err := os.ReadDir(c.folder); err != nil { // before any download
		return err
	}
	s := ebb.NewScope()
	defer s.Close() // which frees both models

	var x index
	repo, err := open(ctx, c.embedder)
	if err == nil {
		x.embedder, err = models.LoadEmbedder(ctx, s, repo)
	}
	if err != nil {
		return err
	}
	if repo, err = open(ctx, c.reranker); err == nil {
		x.reranker, err = models.LoadReranker(ctx, s, repo)
	}
	if err != nil {
		return err
	}

	fmt.Fprintf(stderr, "indexing %s\n", c.folder)
	for doc, err := range documents(c.folder) {
		if err != nil {
			fmt.Fprintf(stderr, "skipped %q: %v\n", doc.path, err)
		} else if err := x.add(ctx, doc); err != nil {
			return fmt.Errorf("%s: %w", doc.path, err)
		}
	}
	if len(x.passages) == 0 {
		return fmt.Errorf("%s has no text to search", c.folder)
	}
	fmt.Fprintf(stderr, "indexed %d passages\n", len(x.passages))

	if c.query != "" {
		return answer(ctx, &x, c, c.query, stdout)
	}
	fmt.Fprintln(stderr, "reading a query from each line of standard input")
	lines := bufio.NewScanner(stdin)
	for lines.Scan() {
		if query := strings.TrimSpace(lines.Text()); query != "" {
			if err := answer(ctx, &x, c, query, stdout); errors.Is(err, task.ErrInvalid) {
				fmt.Fprintln(stderr, "skipped a query:", err)
			} else if err != nil {
				return err
			}
		}
	}
	return lines.Err()
}

func answer(ctx context.Context, x *index, c config, query string, out io.Writer) error {
	hits, err := x.search(ctx, query, c.candidates, c.top)
	if err != nil {
		return err
	}
	for _, h := range hits {
		first, last := h.lines()
		// One token can stand for a huge word, such as an image in base64.
		if _, err := fmt.Fprintf(out, "%s:%d-%d (score %.2f)\n    %.2000s\n\n", oneLine(h.doc.path), first, last, h.score, oneLine(h.text())); err != nil {
			return err
		}
	}
	return nil
}

// oneLine also drops control characters, which a terminal would obey.
func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " ")
}
