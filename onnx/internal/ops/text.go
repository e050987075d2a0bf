package ops

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

var textOps = table{
	"StringNormalizer":          buildStringNormalizer,
	"StringConcat":              plain(concatStrings),
	"StringSplit":               buildStringSplit,
	"RegexFullMatch":            buildRegexFullMatch,
	"com.microsoft.Tokenizer":   buildTokenizer,
	"TfIdfVectorizer":           buildTfIdf,
	"com.microsoft.MurmurHash3": buildMurmurHash,
}

// maxNewText bounds the bytes of strings that one node makes, since they lie on the Go heap.
const maxNewText = 1 << 30

// textCost is about what a string takes in a run's table, beside its bytes.
const textCost = 64

// needTextRoom refuses to make more text than the limit or the run's budget allows.
func needTextRoom(c *graph.Call, bytes int64) {
	if bytes > maxNewText {
		c.Stop(ebb.ErrShape, "it would make more than %d bytes of strings, which is the limit", maxNewText)
	} else if bytes > 1<<16 && bytes > c.Room() {
		c.Stop(ebb.ErrOutOfMemory, "it would make %d bytes of strings, and there is room for %d", bytes, c.Room())
	}
}

// eachString calls f for each of some strings, until the run is cancelled.
func eachString(c *graph.Call, texts []string, f func(i int, text string)) {
	i := 0
	c.Repeat(func(int) bool {
		for bytes := 0; i < len(texts) && bytes < 1<<16; i++ {
			f(i, texts[i])
			bytes += len(texts[i]) + textCost
		}
		return i < len(texts)
	})
}

func stringInput(c *graph.Call, i int) []string { return c.StringsOf(c.Value(i, graph.Tensor)) }

func buildStringNormalizer(n *graph.Node) graph.Kernel {
	action, isSensitive, locale := n.Choice("case_change_action", "NONE", "LOWER", "UPPER"), n.Flag("is_case_sensitive", false), n.Text("locale", "en_US")
	var rules unicode.SpecialCase
	if strings.HasPrefix(locale, "tr") || strings.HasPrefix(locale, "az") {
		rules = unicode.TurkishCase
	}
	change := func(action, text string) string {
		return strings.Map(func(r rune) rune {
			if action == "NONE" || r > unicode.MaxASCII && (locale == "C" || locale == "POSIX") {
				return r
			} else if action == "UPPER" {
				return rules.ToUpper(r)
			}
			return rules.ToLower(r)
		}, text)
	}
	fold := "LOWER"
	if isSensitive {
		fold = "NONE"
	}
	isStop := map[string]bool{}
	for _, word := range n.Strings("stopwords") {
		isStop[change(fold, word)] = true
	}
	return func(c *graph.Call) {
		texts, shape := stringInput(c, 0), c.Shape(0)
		kept := texts[:0]
		eachString(c, texts, func(_ int, text string) {
			if needUTF8(c, text); len(isStop) == 0 || !isStop[change(fold, text)] {
				kept = append(kept, change(action, text))
			}
		})
		if len(isStop) > 0 {
			c.Need(len(shape) == 1 || len(shape) == 2 && shape[0] == 1, "it drops stop words only from a single row, and its input is %v", c.In[0])
			if len(kept) == 0 {
				kept = []string{""}
			}
			shape[len(shape)-1] = len(kept)
		}
		c.SetValue(0, c.NewStrings(kept, shape...))
	}
}

func needUTF8(c *graph.Call, text string) {
	if !utf8.ValidString(text) {
		c.Stop(ebb.ErrDType, "the string %.100q is not UTF-8", text)
	}
}

func concatStrings(c *graph.Call) {
	shape, err := op.BroadcastShapes(c.Shape(0), c.Shape(1))
	c.Need(err == nil, "%v does not broadcast with %v", c.In[0], c.In[1])
	var sides [2][]string
	var bytes int64
	for i := range sides {
		v := c.NewValue(c.Type(i), c.BroadcastTo(c.Tensor(i), shape...))
		c.Hold(v)
		needTextRoom(c, int64(min(v.Len(), maxNewText))*textCost)
		sides[i] = c.StringsOf(v)
		c.Drop(v)
		for _, text := range sides[i] {
			bytes += int64(len(text))
		}
	}
	needTextRoom(c, bytes)
	eachString(c, sides[0], func(i int, text string) { sides[0][i] = text + sides[1][i] })
	c.SetValue(0, c.NewStrings(sides[0], shape...))
}

// splitStrings sets the first output to the parts of each string of the first input, along a new axis
// that pad fills. split appends the parts of one. It returns how many each has.
func splitStrings(c *graph.Call, pad string, split func(parts []string, text string) []string) []int64 {
	texts := stringInput(c, 0)
	parts, counts, most := []string{pad}, make([]int64, len(texts)), 0
	eachString(c, texts, func(i int, text string) {
		before := len(parts)
		parts = split(parts, text)
		counts[i], most = int64(len(parts)-before), max(most, len(parts)-before)
		if before>>12 != len(parts)>>12 {
			needTextRoom(c, int64(len(parts))*textCost)
		}
	})
	flat := c.NewStrings(parts, len(parts))
	c.Hold(flat)
	c.SetAs(0, onnxfile.String, c.Loop(func(k *op.Call) error {
		all, out := graph.Elements[int64](&k.In[0]), graph.Elements[int64](&k.Out[0])
		rest := all[1:]
		return everyRow(k, len(counts), most, func(i int) {
			row := out[i*most:][:most]
			for at := copy(row, rest[:counts[i]]); at < most; at++ {
				row[at] = all[0]
			}
			rest = rest[counts[i]:]
		})
	}, ebb.Int64, append(c.Shape(0), most), c.TensorOf(flat)))
	c.Drop(flat)
	return counts
}

func buildStringSplit(n *graph.Node) graph.Kernel {
	delimiter, limit := n.Text("delimiter", ""), n.Int("maxsplit", -1)
	if limit < 0 || limit == math.MaxInt {
		limit = math.MaxInt - 1
	}
	split := func(parts []string, text string) []string {
		if text == "" {
			return parts
		} else if delimiter != "" {
			return append(parts, strings.SplitN(text, delimiter, min(limit, strings.Count(text, delimiter))+1)...)
		}
		text = strings.TrimSpace(text)
		for splits := 0; text != ""; splits++ {
			end := strings.IndexFunc(text, unicode.IsSpace)
			if end < 0 || splits == limit {
				end = len(text)
			}
			parts, text = append(parts, text[:end]), strings.TrimSpace(text[end:])
		}
		return parts
	}
	return func(c *graph.Call) { c.Set(1, ebb.FromSlice(c.Scope, splitStrings(c, "", split), c.Shape(0)...)) }
}

// compilePattern takes RE2's syntax, which is also Go's. It prefers the longest match.
func compilePattern(n *graph.Node, pattern string) *regexp.Regexp {
	re, err := regexp.Compile(pattern)
	n.Need(err == nil, "its pattern is not valid: %.300v", err)
	re.Longest()
	return re
}

func buildRegexFullMatch(n *graph.Node) graph.Kernel {
	n.Require("pattern")
	re := compilePattern(n, n.Text("pattern", ""))
	return func(c *graph.Call) {
		texts := stringInput(c, 0)
		matches := make([]bool, len(texts))
		eachString(c, texts, func(i int, text string) { matches[i] = slices.Equal(re.FindStringIndex(text), []int{0, len(text)}) })
		c.Set(0, ebb.FromSlice(c.Scope, matches, c.Shape(0)...))
	}
}

func buildTokenizer(n *graph.Node) graph.Kernel {
	marks, pad, shortest := n.Flag("mark", false), n.Text("pad_value", ""), max(n.Int("mincharnum", 1), 1)
	separators, expression := n.Strings("separators"), n.Text("tokenexp", "")
	n.Need(len(separators) > 0 != (expression != ""), "it must have either separators or a tokenexp")
	// Each step cuts every token that the one before it left.
	var steps []func(text string) []string
	if expression == "." || slices.Equal(separators, []string{""}) {
		steps, separators = append(steps, func(text string) []string { return strings.Split(text, "") }), nil
	} else if expression != "" {
		re := compilePattern(n, expression)
		steps = append(steps, func(text string) []string { return re.FindAllString(text, -1) })
	}
	for _, separator := range separators {
		re := compilePattern(n, separator)
		steps = append(steps, func(text string) []string { return re.Split(text, -1) })
	}
	return func(c *graph.Call) {
		splitStrings(c, pad, func(parts []string, text string) []string {
			needUTF8(c, text)
			tokens := []string{text}
			for _, cut := range steps {
				var next []string
				for _, token := range tokens {
					next = append(next, cut(token)...)
				}
				tokens = slices.DeleteFunc(next, func(token string) bool { return utf8.RuneCountInString(token) < shortest })
			}
			if marks {
				return append(append(append(parts, "\x02"), tokens...), "\x03")
			}
			return append(parts, tokens...)
		})
	}
}
