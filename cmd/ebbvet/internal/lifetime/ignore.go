package lifetime

import (
	"go/ast"
	"go/token"
	"strings"
)

const directive = "//ebbvet:ignore"

// A span is a stretch of source in which nothing is reported.
type span struct{ from, to token.Pos }

func (c *checker) readDirectives(at cursor) {
	for _, group := range at.Node().(*ast.File).Comments {
		for _, comment := range group.List {
			words := strings.Fields(comment.Text)
			switch {
			case words[0] != directive:
			case len(words) == 1:
				c.pass.Reportf(comment.Pos(), "ebbvet:ignore needs a reason: write it after the directive")
			default:
				c.ignored = append(c.ignored, c.silenced(at, group, comment))
			}
		}
	}
}

// silenced returns what a directive covers: the file if it is above the package
// clause, its line if it follows code, and otherwise what starts on the next line.
func (c *checker) silenced(at cursor, group *ast.CommentGroup, comment *ast.Comment) span {
	file := at.Node().(*ast.File)
	if comment.Pos() < file.Package {
		return span{file.FileStart, file.FileEnd}
	}
	lines := c.pass.Fset.File(file.Pos())
	lineOf := func(pos token.Pos) int { return lines.PositionFor(pos, false).Line }
	own := span{lines.LineStart(lineOf(comment.Pos())), comment.Pos()}
	for each := range at.Preorder() {
		switch n := each.Node(); n.(type) {
		case *ast.Comment, *ast.CommentGroup:
		default:
			if own.from <= n.Pos() && n.Pos() < own.to || own.from < n.End() && n.End() <= own.to {
				return own
			}
			if n.Pos() > group.End() && lineOf(n.Pos()) == lineOf(group.End())+1 {
				// The nodes that end before the comment have all been seen.
				return span{n.Pos(), n.End()}
			}
		}
	}
	return own
}

func (c *checker) inTestFile(pos token.Pos) bool {
	return strings.HasSuffix(c.pass.Fset.File(pos).Name(), "_test.go")
}
