package tokenizer

import (
	_ "embed"
	"sort"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// categoryTable has Unicode's general categories as Hugging Face's tokenizers
// sees them. Package unicode follows the Go release instead, and would cut
// words differently around newer characters.
//
//go:embed categories.txt
var categoryTable string

// A categoryRun is a range of code points with one category, such as "Lu".
type categoryRun struct {
	first, last rune
	category    string
}

// A runTable gives each code point a category.
type runTable struct {
	runs  []categoryRun   // in order, with no gaps
	basic [1 << 16]uint16 // the run of each of the commonest code points
}

var categories = sync.OnceValue(func() *runTable { return parseRuns(categoryTable) })

func parseRuns(file string) *runTable {
	t := new(runTable)
	_, table, _ := strings.Cut(file, "\n") // after the heading
	for field := range strings.FieldsSeq(table) {
		hex, category, _ := strings.Cut(field, ":")
		first, _ := strconv.ParseInt(hex, 16, 32)
		if len(t.runs) > 0 {
			t.runs[len(t.runs)-1].last = rune(first) - 1
		}
		t.runs = append(t.runs, categoryRun{rune(first), unicode.MaxRune, category})
	}
	for i, run := range t.runs {
		for r := run.first; r <= run.last && int(r) < len(t.basic); r++ {
			t.basic[r] = uint16(i)
		}
	}
	return t
}

func (t *runTable) of(r rune) string {
	if int(r) < len(t.basic) {
		return t.runs[t.basic[r]].category
	}
	return t.search(r)
}

func (t *runTable) search(r rune) string {
	return t.runs[sort.Search(len(t.runs), func(i int) bool { return t.runs[i].last >= r })].category
}

func categoryOf(r rune) string { return categories().of(r) }

// A class is one of the four kinds of character that GPT-2 tells apart.
type class uint8

const (
	other class = iota
	letter
	number
	space
)

func classOf(r rune) class {
	switch {
	case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z':
		return letter
	case '0' <= r && r <= '9':
		return number
	case unicode.IsSpace(r):
		return space
	case r <= unicode.MaxASCII:
		return other
	}
	switch categoryOf(r)[0] {
	case 'L':
		return letter
	case 'N':
		return number
	}
	return other
}

// isNumeric is for the Digits step, which also knows the numbers that Unicode 17 added.
func isNumeric(r rune) bool {
	return classOf(r) == number || 0x11de0 <= r && r <= 0x11de9 || 0x16ff4 <= r && r <= 0x16ff6
}

// isWordCharacter is \w as Unicode's report on regular expressions defines it.
func isWordCharacter(r rune) bool {
	c := categoryOf(r)
	return c[0] == 'L' || c[0] == 'M' || c == "Nd" || c == "Nl" || c == "Pc" ||
		c == "So" && unicode.Is(unicode.Other_Alphabetic, r) || unicode.Is(unicode.Join_Control, r)
}
