package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/internal/files/records"
	"github.com/ebbml/ebb/npy"
)

// readRecords returns each record as "line|id|text", up to the first error.
func readRecords(l inputLayout, name string, source io.Reader) (got []string, err error) {
	records, err := readAll(l, name, source)
	for _, r := range records {
		if r.err != nil {
			return got, fmt.Errorf("line %d: %w", r.line, r.err)
		}
		got = append(got, fmt.Sprintf("%d|%s|%s", r.line, r.id, r.text))
	}
	return got, err
}

// readAll returns good and bad records, and any error that ended the input.
func readAll(l inputLayout, name string, source io.Reader) (records []record, err error) {
	if l.format == "" {
		l.format = "auto"
	}
	in, windows := textInput{layout: l, name: name, source: source, size: -1}, make(chan window)
	go in.read(context.Background(), 1000, windows)
	for err == nil {
		w := <-windows
		records, err = append(records, w.records...), w.err
	}
	if errors.Is(err, io.EOF) {
		return records, nil
	}
	return records, err
}

func TestRecordsAreReadAsTheyMean(t *testing.T) {
	type flags = inputLayout
	for _, c := range []struct {
		name, contents string
		flags          flags
		want           []string
	}{
		{"a.csv", "id,text\n1,tide\n2,\"a, \"\"b\"\"\nc\"\n3,\n", flags{id: "ID"}, []string{`2|"1"|tide`, "3|\"2\"|a, \"b\"\nc", `5|"3"|`}},
		{"a.CSV", "\ufeffID; Text ;\r\n007;a, b;\r\n;;\r\n \r\n8; \"c;d\";", flags{id: "id"}, []string{`2|"007"|a, b`, `5|"8"|c;d`}},
		{"a.csv", "id,text\r1,\"a\rb\"\r2,5\" disk\r", flags{}, []string{"2||a\nb", `4||5" disk`}},
		{"a.csv", "sep=;\na,b;text\n1,5;c\n", flags{}, []string{"3||c"}},
		{"a.csv", ",review\n0,good\n", flags{}, []string{"2||good"}},
		{"a.csv", "sku|review\n0|good\n", flags{id: "sku"}, []string{`2|"0"|good`}},
		{"a.csv", "Sentence\nyes, please\n\"\"\n\"a, b\"\n", flags{}, []string{"2||yes, please", "3||", "4||a, b"}},
		{"a.csv", "title,RE\u0301SUME\u0301\na,b\n", flags{column: "résumé"}, []string{"2||b"}},
		{"a.csv", "Text,text\na,b\n", flags{column: "Text"}, []string{"2||a"}},
		{"a.csv", "1;a, b\n2;c\n", flags{noHeader: true, id: "1"}, []string{`1|"1"|a, b`, `2|"2"|c`}},
		{"a.csv", "id,text\n", flags{}, nil},
		{"a.csv", "", flags{}, nil},
		{"a.csv", "id,text\n1,a\n", flags{format: "lines"}, []string{"1||id,text", "2||1,a"}},

		{"a.tsv", "id\tnote\ttext\n1\t\t\"a\tb\nc\"\n2\t\td, e\n", flags{}, []string{"2||a\tb\nc", "4||d, e"}},
		{"a.tsv", "id\ttext\n1\t\"Hi\" he said\n2\t\"open\n3\tc\n", flags{}, []string{`2||"Hi" he said`, `3||"open`, "4||c"}},
		{"a.tsv", "id\ttext\n1\t\"open\n2\tclosed\"\n3\tc\n", flags{}, []string{`2||"open`, `3||closed"`, "4||c"}},
		{"a.tsv", "id\ttext\t\n1\t\"a\nb\"\t\n", flags{}, []string{"2||a\nb"}},
		{"a.tsv", "a, b\n\"c\" d\n", flags{noHeader: true}, []string{"1||a, b", `2||"c" d`}},

		{"a.jsonl", `{"id": 12345678901234567890, "text": "a\nb"}` + "\n\n" + `{"TEXT": "\u041c", "id": "x"}`, flags{id: "id"},
			[]string{"1|12345678901234567890|a\nb", `3|"x"|М`}},
		{"a.ndjson", `{"id": "a", "stars": 5, "review": "good"}` + "\r" + `{"review": "bad", "by": "me"}`, flags{}, []string{"1||good", "2||bad"}},
		{"a.json", "[\n {\n  \"text\": \"a\"\n },\n {\n  \"text\": \"b\"\n }\n]\n", flags{}, []string{"2||a", "5||b"}},
		{"a.jsonl", "\"a\"\n\"b\"\n", flags{}, []string{"1||a", "2||b"}},
		{"a.json", " [ ] ", flags{}, nil},

		{"pipe", `{"text": "a"}` + "\n", flags{}, []string{"1||a"}},
		{"pipe", "id,text\n1,a\n", flags{}, []string{"2||a"}},
		{"a.txt", "\xff\xfei\x00d\x00\t\x00x\x00\n\x001\x00\t\x00a\x00", flags{}, []string{"2||a"}},
		{"pipe", "q;a\n1;2\n", flags{column: "A"}, []string{"2||2"}},
		{"pipe", "voice, text\n{\"text\": \"a\"}\n", flags{}, []string{"1||voice, text", `2||{"text": "a"}`}},
		{"pipe", "text\n{a}\n", flags{}, []string{"1||text", "2||{a}"}},
	} {
		for _, source := range []io.Reader{strings.NewReader(c.contents), iotest.OneByteReader(strings.NewReader(c.contents))} {
			if got, err := readRecords(c.flags, c.name, source); err != nil || !slices.Equal(got, c.want) {
				t.Errorf("%s with %q and %+v gives %q and %v, want %q", c.name, c.contents, c.flags, got, err, c.want)
			}
		}
	}
}

func TestUnclearRecordsAreRefusedByLine(t *testing.T) {
	type flags = inputLayout
	for _, c := range []struct {
		name, contents string
		flags          flags
		before         int
		want           string
	}{
		{"a.csv", "id,title,body\n1,a,b\n", flags{}, 0, `line 1: choose the column of texts with --column, from "id", "title", "body"`},
		{"a.csv", "Q3 report\n\nid,text\n", flags{}, 0, "remove the lines above the header"},
		{"a.csv", "the first text\nthe second\n", flags{}, 0, "--no-header"},
		{"a.csv", "1,a\n2,b\n", flags{id: "1"}, 0, "--no-header"},
		{"a.csv", "id,text\n", flags{column: "body"}, 0, `no column is named "body"; there are "id", "text"`},
		{"a.csv", "id,text\n", flags{id: "sku"}, 0, `no column is named "sku"`},
		{"a.csv", "Text,TEXT\n", flags{}, 0, `2 columns match "text"`},
		{"a.csv", "id,text,\n1,a,\n2,b, c\n", flags{}, 1, "line 3: the table has 2 columns, and this row has 3"},
		{"a.csv", "id,text,label\n1,a\nb,good\n", flags{}, 0, "line 2: the table has 3 columns, and this row has 2"},
		{"a.csv", "id,text\n1,a\n2,\"b\n3,c\n", flags{}, 1, "line 3: a quote is misplaced or never closed"},
		{"a.csv", "id,text\n1,\"a\ncaf\xe9\"\n", flags{}, 0, "line 3: byte 4, 0xe9"},
		{"a.csv", "version https://git-lfs.github.com/spec/v1\n", flags{}, 0, "git lfs pull"},
		{"a.jsonl", `{"q": "a", "a": "b"}`, flags{}, 0, `line 1: choose the key of the texts with --column, from "a", "q"`},
		{"a.jsonl", `{"text": "a"}` + "\n" + `{"body": "b"}`, flags{}, 1, `line 2: no key is named "text"; there are "body"`},
		{"a.jsonl", `{"text": "a"}`, flags{id: "id"}, 0, `no key is named "id"`},
		{"a.jsonl", `{"text": null}`, flags{}, 0, `"text" must be a string, and is null`},
		{"a.jsonl", `{"text": 5, "title": "a"}`, flags{}, 0, "and is 5"},
		{"a.jsonl", `{"text": "a"}` + "\n" + `{"text": "b"` + "\n" + `{"text": "c"}`, flags{}, 1, "line 2: not valid JSON"},
		{"a.jsonl", "[\"a\"]\n[\"b\"]\n", flags{}, 1, "line 2: more follows the array"},
		{"a.jsonl", "null", flags{}, 0, "must be a JSON object"},
		{"a.jsonl", "{}", flags{noHeader: true}, 0, "takes no --no-header"},
		{"a.json", `[{"text": "a"}`, flags{}, 1, "cut short"},
		{"a.json", `[{"text": "a"},`, flags{}, 1, "cut short"},
	} {
		got, err := readRecords(c.flags, c.name, strings.NewReader(c.contents))
		if len(got) != c.before || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q with %+v gives %q and %v, want %q", c.contents, c.flags, got, err, c.want)
		}
	}
}

func TestABadRecordFailsOnlyItself(t *testing.T) {
	// A record is its line and its text, which is ! if it is bad. END is an error that ends the input.
	for _, c := range []struct{ name, contents, want string }{
		{"a.txt", "a\ncaf\xe9\n\ufffd\n\xe6\xbd", "1a 2! 3\ufffd 4!"},
		{"a.txt", "a\nb\x00\nc\n", "1a END"},
		{"a.csv", "id,text\n1,a,b\n2\n3,caf\xe9\n4,\"b\n\xe9\"\n5,\"Hi\" he said\n6,c\n7,\"open", "2! 3! 4! 6! 7! 8c 9!"},
		{"a.csv", "id,text\n1,\"a\n2,b\n3,\"c\"\n", "END"},
		{"a.csv", "caf\xe9,text\n1,a\n", "END"},
		{"a.tsv", "id\ttext\n1\t\"a\n2\t\xe9\n3\tc\n", `2"a 3! 4c`},
		{"a.jsonl", `{"text": null}\n{"body": "a"}\n5\n{"text": "b"}`, "1! 2! 3! 4b"},
		{"a.jsonl", `{"text": "a"}\n\n{"text": "b\n{"text":\n{"text": "c"}\noops\n{"text": "d"} }\n{"text": "e"}\n{"text"`, "1a 3! 4! 5c 6! 7d 7! 8e 9!"},
		{"a.jsonl", "\"caf\xe9\"\n\"a\"\n", "1! 2a"},
		{"a.jsonl", "prose\nmore\n", "END"},
		{"a.json", "[{\"text\": \"\xe9\"}, {\"text\": 1}, {\"text\": \"a\"}, oops, {\"text\": \"b\"}]", "1! 1! 1a END"},
		{"a.json", `{\n"text": "a"\n}\n{\n"text" "b"\n}\n{"text": "c"}`, "1a END"},
	} {
		records, err := readAll(inputLayout{}, c.name, strings.NewReader(strings.ReplaceAll(c.contents, `\n`, "\n")))
		var got []string
		for _, r := range records {
			if r.err != nil {
				r.text = "!"
			}
			got = append(got, fmt.Sprint(r.line, r.text))
		}
		if err != nil {
			got = append(got, "END")
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%q gives %q and %v, want %q", c.contents, got, err, c.want)
		}
	}
}

func TestAWholeFileIsOneText(t *testing.T) {
	for contents, want := range map[string]string{
		"": "0||", "\ufeffa\r\n\nb": "0||a\r\n\nb", "\xff\xfea\x00\n\x00": "0||a\n", "id,text\n1,a\n": "2||a",
		"a\ncaf\xe9": "line 2: byte 4", "a\n\x00": "a zero byte", "version https://git-lfs.github.com/spec/v1\n": "git lfs pull",
	} {
		got, err := readRecords(inputLayout{plain: "whole"}, "a.txt", strings.NewReader(contents))
		if err == nil && !slices.Equal(got, []string{want}) || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %q and %v, want %q", contents, got, err, want)
		}
	}
}

func TestAnEndlessRecordIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads 64 MiB")
	}
	line := strings.Repeat("a", 1<<15) + "\n"
	at := 0
	endless := records.ReaderFunc(func(p []byte) (int, error) {
		n := copy(p, line[at:])
		at = (at + n) % len(line)
		return n, nil
	})
	_, err := readRecords(inputLayout{}, "a.csv", io.MultiReader(strings.NewReader("id,text\n1,\""), endless))
	if !errors.Is(err, records.ErrTooLong) || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("got %v", err)
	}
}

func TestTablesFromAWriterComeBackWhole(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, separator := range ",;\t|" {
		var file bytes.Buffer
		var want []string
		w := csv.NewWriter(&file)
		w.Comma = separator
		_ = w.Write([]string{"id", "text", "note"})
		for i := range 2 * windowLines {
			text := []rune("x")
			for range r.IntN(6) {
				text = append(text, []rune(",;|\"\n é")[r.IntN(7)])
			}
			w.Flush()
			want = append(want, fmt.Sprintf("%d|\"%d\"|%s", bytes.Count(file.Bytes(), []byte("\n"))+1, i, strings.TrimSpace(string(text))))
			_ = w.Write([]string{fmt.Sprint(i), string(text), string(text[1:])})
		}
		w.Flush()
		if got, err := readRecords(inputLayout{id: "id"}, "a.csv", &file); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %d records that differ, and %v", separator, len(got), err)
		}
	}
}

func FuzzRecords(f *testing.F) {
	f.Add("id,text\n1,\"a\nb\"\n", uint8(2))
	f.Add("id\ttext\n1\t\"a\n2\tb\"\n", uint8(3))
	f.Add(`[{"id": 1, "text": "a"}]`, uint8(4))
	f.Add("\"a\"\n{\"b\":\n\n\"c\" \"d\n", uint8(4))
	f.Fuzz(func(t *testing.T, contents string, choice uint8) {
		l := inputLayout{format: inputFormats[int(choice)%len(inputFormats)], noHeader: choice > 200}
		if got, _ := readAll(l, "input", strings.NewReader(contents)); len(got) > len(contents)+1 {
			t.Errorf("%d bytes gave %d records", len(contents), len(got))
		}
	})
}

// recordFiles returns the texts as CSV and as JSON Lines, with their positions as ids.
func recordFiles(texts []string) map[string]string {
	var table, lines strings.Builder
	w := csv.NewWriter(&table)
	_ = w.Write([]string{"Key", "title", "Body"})
	for i, text := range texts {
		_ = w.Write([]string{fmt.Sprint(i), "none", text})
		_ = json.NewEncoder(&lines).Encode(map[string]string{"key": fmt.Sprint(i), "title": "none", "body": text})
	}
	w.Flush()
	return map[string]string{"csv": table.String(), "jsonl": lines.String()}
}

func TestEmbedGivesEachRecordItsVectorAndID(t *testing.T) {
	texts, vectors := embedCases(t)
	for format, contents := range recordFiles(texts) {
		code, stdout, stderr := embedFile(t, contents, "--column", "BODY")
		if code != 0 || strings.Count(stderr, "was truncated") != 2 {
			t.Errorf("%s: exit %d with %q", format, code, stderr)
		}
		wantVectors(t, stdout, vectors)

		_, stdout, _ = embedFile(t, contents, "--column", "body", "--id", "key")
		var ids strings.Builder
		decoder := json.NewDecoder(strings.NewReader(stdout))
		for i, want := range vectors {
			var got identifiedVector
			if err := decoder.Decode(&got); err != nil || string(got.ID) != fmt.Sprintf(`"%d"`, i) || !nearVectors(got.Vector, want) {
				t.Errorf("%s: record %d has the id %s, or another vector (%v)", format, i, got.ID, err)
			}
			fmt.Fprintf(&ids, "\"%d\"\n", i)
		}

		path := filepath.Join(t.TempDir(), "out.npy")
		_, stdout, _ = embedFile(t, contents, "--column", "body", "--id", "key", "-o", path)
		matrix, err := npy.Load(ebbtest.Scope(t), path)
		if got, _ := ebb.ToSlice[float32](matrix); err != nil || stdout != ids.String() || !nearVectors(got, slices.Concat(vectors...)) {
			t.Errorf("%s: the ids are %q, or the matrix is wrong (%v)", format, stdout, err)
		}

		if code, stdout, stderr = embedFile(t, contents, "--format", format); code != exitUsage || stdout != "" || !strings.Contains(stderr, `"title"`) {
			t.Errorf("%s with no column: exit %d with %q and %q", format, code, stdout, stderr)
		}
	}
	if _, _, stderr := embedFile(t, "id,review\n1,a\n2,b\n"); stderr != "ebb: reading \"review\" of each record; --column chooses another\n" {
		t.Errorf("the choice is reported as %q", stderr)
	}
}

func TestEmbedAnswersAPipeRecordByRecord(t *testing.T) {
	ebbtest.Check(t)
	texts, vectors := embedCases(t)
	for _, c := range []struct{ header, record string }{{"id,text\r", "1,\"%s\"\r"}, {"", "{\"text\": %q}\n"}} {
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		questions, reader, done := embedOnPipes(ctx)
		for i := range 2 {
			fmt.Fprintf(questions, c.header+c.record, texts[i])
			answer, _ := reader.ReadString('\n')
			wantVectors(t, answer, vectors[i:i+1])
			c.header = ""
		}
		_ = questions.Close()
		if err := <-done; err != nil {
			t.Error(err)
		}
		stop()
	}
}

func TestEmbedRefusesFlagsThatItCannotHonour(t *testing.T) {
	for want, args := range map[string][]string{
		"must be one of auto": {"--format", "xlsx"},
		"has no columns":      {"--format", "lines", "--id", "id"},
		"--column is empty":   {"--column", ""},
	} {
		var stderr strings.Builder
		if code := run(t.Context(), append([]string{"embed", os.DevNull}, args...), io.Discard, &stderr); code != exitUsage || !strings.Contains(stderr.String(), want) {
			t.Errorf("%q: exit %d with %q", args, code, &stderr)
		}
	}
}
