package data_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/ebbml/ebb/data"
	"github.com/ebbml/ebb/internal/test/testkit"
)

type review struct {
	Text  string
	Stars int `json:"star rating"`
	Score *float64
}

func write(t *testing.T, name, contents string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testkit.Must(t, os.WriteFile(path, []byte(contents), 0o666))
	return path
}

func TestFilesAsPeopleSaveThemGiveTheSameRecords(t *testing.T) {
	want := []review{{"café, \"good\"\nreally", 5, new(0.5)}, {"bad", 1, nil}}
	const table = "text,star rating,score\n\"café, \"\"good\"\"\nreally\",5,0.5\nbad,1,\n"
	const lines = `{"text": "café, \"good\"\nreally", "star rating": 5, "score": 0.5}` + "\n" + `{"text": "bad", "star rating": 1}` + "\n"
	for name, clean := range map[string]string{
		"clean.csv":      table,
		"semicolons.csv": " TEXT ;Star Rating;Score;\n\"café, \"\"good\"\"\nreally\"; 5 ;0.5;\n;;;\nbad;1.0;;\n",
		"declared.csv":   "sep=|\nid|score|star rating|text\n1|5e-1|5|\"café, \"\"good\"\"\nreally\"\n2||1|bad",
		"tabs.tsv":       "\ntext\tstar rating\tscore\n\"café, \"\"good\"\"\nreally\"\t5\t.5\n\nbad\t1\t\n\n",
		"clean.jsonl":    lines,
		"loose.ndjson":   "\n" + strings.NewReplacer(`"text"`, `"Text"`, ": 1}", `: "1", "score": null}`, "}\n", "}\n\n").Replace(lines),
		"array.json":     "[\n" + strings.Replace(lines, "}\n", "},\n", 1) + "]",
	} {
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
		for _, contents := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), little, big} {
			if got := collect(t, data.Files[review](write(t, name, contents))); !reflect.DeepEqual(got, want) {
				t.Errorf("%s with %q gives %+v", name, contents, got)
			}
		}
	}
}

func TestABadRecordNamesItsFileLineAndCause(t *testing.T) {
	const header, first = "text,star rating,score\n\"a\nb\",1,\n", `{"text": "a", "star rating": 1}` + "\n"
	for _, c := range []struct {
		name, contents string
		line           int
		cause          string
		good           int
	}{
		{"a.csv", header + "c,five,\nd,2,\n", 4, `the column "star rating" is "five": it must be a whole number`, 2},
		{"a.csv", header + "c,,\n", 4, `the column "star rating" has no value`, 1},
		{"a.csv", header + "c,1.000,\n", 4, "no marks between its digits", 1},
		{"a.csv", header + "c,1,\"0,5\"\n", 4, "a point for decimals", 1},
		{"a.csv", header + "c,1,NaN\n", 4, "a finite number", 1},
		{"a.csv", header + "c, d,1,2\ne,2,\n", 4, "the table has 3 columns, and this row has 4", 2},
		{"a.csv", header + "caf\xe9,1,\n", 4, "save it as UTF-8", 1},
		{"a.csv", header + "\"c,1,\nd,2,\n", 4, "a quote is misplaced or never closed", 1},
		{"a.csv", "body,star rating\na,1\n", 2, `no column is named "Text"; there are "body", "star rating". Line 1 is read as the header`, 0},
		{"a.csv", "Reviews, 2024\n\ntext,star rating,score\n", 3, "Line 1 is read as the header", 0},
		{"a.csv", "t\x00e\x00", 1, "UTF-16 with no byte-order mark", 0},
		{"a.jsonl", first + "{\"text\": \"b\"\n" + first, 2, "not valid JSON", 2},
		{"a.jsonl", first + `{"text": null, "star rating": 1}`, 2, `the key "text" has no value`, 1},
		{"a.jsonl", first + `{"text": ["a"], "star rating": 1}`, 2, "it must be a text", 1},
		{"a.jsonl", first + `{"text": "b"}`, 2, `no key is named "star rating"; there are "text"`, 1},
		{"a.jsonl", first + "\n5\n", 3, "must be a JSON object", 1},
	} {
		path, good := write(t, c.name, c.contents), 0
		var failures []error
		for _, err := range data.Files[review](path).Prefetch(2).All(t.Context()) {
			if err != nil {
				failures = append(failures, err)
			} else {
				good++
			}
		}
		if len(failures) != 1 || good != c.good {
			t.Fatalf("%q gives %d records and the errors %v", c.contents, good, failures)
		}
		testkit.WantError(t, failures[0], nil, fmt.Sprintf("%s, line %d: ", path, c.line), c.cause)
	}
}

func TestAnErrorOfMapNamesTheRecordAfterShuffling(t *testing.T) {
	path, unknown := write(t, "a.csv", "Label\nyes\nmaybe\nno\n"), errors.New("unknown label")
	labels := data.Map(data.CSV[data.Record](path).Shuffle(1, 10), func(r data.Record) (string, error) {
		label, err := r.Text("label")
		if label == "maybe" {
			err = unknown
		}
		return label, err
	})
	err := firstError(t, data.Batch(labels, 3))
	if bad, ok := errors.AsType[*data.RecordError](err); !ok || bad.File != path || bad.Line != 3 || !errors.Is(err, unknown) {
		t.Errorf("got %v", err)
	}
}

func TestFieldsOfEveryKind(t *testing.T) {
	type named struct{ Label string }
	type all struct {
		named
		Done    bool
		Count   uint8
		When    time.Time
		Vector  []float32
		Skipped int `json:"-"`
	}
	want := all{named{"1"}, true, 255, time.Date(2024, 5, 1, 0, 0, 0, 0, time.UTC), []float32{1, 2}, 0}
	table := write(t, "a.csv", "label,done,count,when,vector\n1,TRUE,255,2024-05-01T00:00:00Z,\"[1, 2]\"\n")
	lines := write(t, "a.jsonl", `{"label": 1, "done": true, "count": 255, "when": "2024-05-01T00:00:00Z", "vector": [1, 2]}`)
	if got := collect(t, data.Files[all](table, lines)); !reflect.DeepEqual(got, []all{want, want}) {
		t.Errorf("got %+v", got)
	}
	for _, r := range collect(t, data.Files[data.Record](table, lines)) {
		var got all
		if err := r.Decode(&got); err != nil || !reflect.DeepEqual(got, want) || len(r.Names()) != 5 {
			t.Errorf("got %+v, %q and %v", got, r.Names(), err)
		}
		testkit.WantError(t, r.Get("count", new(int8)), nil, "fits in int8")
		testkit.WantError(t, r.Decode(got), nil, "needs a pointer")
	}
}

func TestFilesThatCannotBeReadAreRefused(t *testing.T) {
	testkit.WantError(t, firstError(t, data.CSV[review](filepath.Join(t.TempDir(), "no.csv"))), fs.ErrNotExist, "no.csv")
	testkit.WantError(t, firstError(t, data.CSV[review](t.TempDir())), nil, "is a folder")
	testkit.WantError(t, firstError(t, data.CSV[review]()), nil, "no file")
	testkit.WantError(t, firstError(t, data.Files[review]("a.xlsx")), nil, "a.xlsx", "extension")
	testkit.WantError(t, firstError(t, data.CSV[int]("a.csv")), nil, "not as int")
	testkit.WantError(t, firstError(t, data.CSV[struct{ text string }]("a.csv")), nil, "no exported field")
}

func TestAFileThatChangesWhileItIsReadIsAnError(t *testing.T) {
	contents := "text,star rating\n" + strings.Repeat("a,1\n", 50_000)
	path := write(t, "a.csv", contents)
	var last error
	changed := false
	for _, last = range data.CSV[review](path).All(t.Context()) {
		if !changed {
			testkit.Must(t, os.WriteFile(path, []byte(contents+"b,2\n"), 0o666))
			changed = true
		}
	}
	testkit.WantError(t, last, nil, "was changed while it was being read")
}

func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	const rows, width = 20_000, 1000
	path := write(t, "a.csv", "text,star rating\n"+strings.Repeat(strings.Repeat("a", width)+",1\n", rows))
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	before, seen := heap(), 0
	for batch, err := range data.Batch(data.CSV[review](path).Shuffle(1, 500), 50).Prefetch(4).All(t.Context()) {
		testkit.Must(t, err)
		if seen += len(batch); seen%5000 == 2500 {
			if held := heap() - before; held > rows*width/10 {
				t.Fatalf("after %d rows, the heap has grown by %d bytes", seen, held)
			}
		}
	}
	if seen != rows {
		t.Errorf("read %d rows", seen)
	}
}
