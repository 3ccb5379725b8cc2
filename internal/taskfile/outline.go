package taskfile

import (
	"bytes"
	"slices"
	"strings"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/text"
	"github.com/yuin/goldmark/v2/util"
)

// line is a line of Markdown, with what the parser took it for.
type line struct {
	text string
	kind lineKind
	// in is the index of the line that starts the innermost list item around this one, or -1.
	in int
	// level is a heading's, and item is set where one starts.
	level int
	item  *listItem
}

type lineKind uint8

const (
	proseLine lineKind = iota
	headingLine
	itemLine
	codeLine
	commentLine
)

var (
	// box has a number, a mark in brackets or as one character, the star of an optional task, and the rest.
	box    = pattern(`^(?:[-*+•–—]|(\d+)[.)])?\s*(?:\[\s*([xX]|[^\s\pL\pN\[\]]\x{FE0F}?|)\s*\]|([☐☑☒✅])\x{FE0F}?)(\\?\*\s)?(\s.*|[^(:\[].*|)$`)
	bullet = pattern(`^(?:[-*+•–—]|(\d+)[.)])\s+(.*)$`)
)

// listItem is an item of a list, with or without a box.
type listItem struct {
	ast.BaseBlock
	number, mark, title string
	boxed, optional     bool
	// criterion says that it tells when work is done, and is no work.
	criterion bool
	// indent is relative to the item around it, and last is the index of its last line.
	indent, last int
}

func (*listItem) Kind() ast.NodeKind          { return ast.KindListItem }
func (i *listItem) Dump([]byte) *ast.NodeDump { return ast.NewNodeDump(i, nil) }

func readItem(text string) *listItem {
	text = strings.TrimSpace(text)
	if m := box().FindStringSubmatch(text); m != nil {
		mark := strings.TrimSuffix(m[2]+m[3], "\ufe0f")
		return &listItem{number: m[1], mark: mark, title: strings.TrimSpace(m[5]), boxed: true, optional: m[4] != ""}
	}
	if m := bullet().FindStringSubmatch(text); m != nil {
		return &listItem{number: m[1], title: m[2]}
	}
	return nil
}

// itemParser stands in for goldmark's parsers of lists. People type "-[ ]", "[]" and uneven indents, which CommonMark
// takes for prose or code. An item holds whatever is indented by two columns more than its marker.
type itemParser struct{}

func (itemParser) Trigger() []byte                             { return []byte("-*+[0123456789\xe2") }
func (itemParser) CanInterruptParagraph() bool                 { return true }
func (itemParser) CanAcceptIndentedLine() bool                 { return true }
func (itemParser) Close(ast.Node, text.Reader, parser.Context) {}

func (itemParser) Open(_ ast.Node, reader text.Reader, _ parser.Context) (ast.Node, parser.State) {
	source, _ := reader.PeekLine()
	item := readItem(string(source))
	if item == nil {
		return nil, parser.NoChildren
	}
	item.Init(item)
	item.indent, _ = util.IndentWidth(source, reader.LineOffset())
	item.last, _ = reader.Position()
	reader.AdvanceToEOL()
	return item, parser.HasChildren
}

func (itemParser) Continue(node ast.Node, reader text.Reader, _ parser.Context) parser.State {
	item := node.(*listItem)
	source, _ := reader.PeekLine()
	if util.IsBlank(source) {
		reader.AdvanceToEOL()
		return parser.Continue | parser.HasChildren
	}
	width, padding := util.IndentPosition(source, reader.LineOffset(), item.indent+2)
	if width < 0 {
		return parser.Close
	}
	item.last, _ = reader.Position()
	reader.AdvanceAndSetPadding(width, padding)
	return parser.Continue | parser.HasChildren
}

// commentParser takes only comments for HTML, so that the tasks right under a <details> are read.
type commentParser struct{ parser.BlockParser }

func (p commentParser) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	if source, _ := reader.PeekLine(); !bytes.HasPrefix(bytes.TrimSpace(source), []byte("<!--")) {
		return nil, parser.NoChildren
	}
	return p.BlockParser.Open(parent, reader, pc)
}

// outline parses the blocks of a document whose lines end in \n. Their text is left as it is written.
func outline(document string) []line {
	var lines []line
	var starts []int
	offset := 0
	for text := range strings.Lines(document + "\n") {
		lines, starts = append(lines, line{text: strings.TrimSuffix(text, "\n"), in: -1}), append(starts, offset)
		offset += len(text)
	}
	lineAt := func(offset int) int {
		next, _ := slices.BinarySearch(starts, offset+1)
		return max(next-1, 0)
	}
	var blocks []util.PrioritizedValue[parser.BlockParser]
	for priority, p := range []parser.BlockParser{
		parser.NewSetextHeadingParser(), parser.NewThematicBreakParser(), itemParser{}, parser.NewCodeBlockParser(),
		parser.NewATXHeadingParser(), parser.NewFencedCodeBlockParser(), commentParser{parser.NewHTMLBlockParser()},
		parser.NewParagraphParser(),
	} {
		blocks = append(blocks, util.Prioritized(p, priority))
	}
	root := parser.New(parser.WithDefaultParsers(false), parser.WithBlockParsers(blocks...)).ParseStringSource(document + "\n")
	mark := func(segments []text.Segment, kind lineKind) {
		for _, segment := range segments {
			lines[lineAt(segment.Start)].kind = kind
		}
	}
	_ = ast.Walk(root, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *listItem:
			first := lineAt(node.Pos())
			lines[first].kind, lines[first].item = itemLine, node
			for n := first + 1; n <= node.last; n++ {
				lines[n].in = first
			}
		case *ast.Heading:
			if own := node.Source(); len(own) == 1 && node.Parent() == root {
				mark(own, headingLine)
				lines[lineAt(own[0].Start)].level = node.Level
			}
		case *ast.CodeBlock:
			if node.CodeBlockKind == ast.CodeBlockKindFenced { // A deep indent is more often a slip than code.
				mark(node.Value.Segments(), codeLine)
			}
		case *ast.HTMLBlock:
			mark(node.Value.Segments(), commentLine)
		}
		return ast.WalkContinue, nil
	})
	return lines
}

// title is a heading's text.
func (l line) title() string {
	title := strings.TrimSpace(strings.TrimLeft(l.text, " #"))
	if bare := strings.TrimRight(title, "#"); strings.HasSuffix(bare, " ") {
		return strings.TrimSpace(bare)
	}
	return title
}

// criteria matches a heading or a label whose boxes say when work is done.
var criteria = pattern(`(?i)^[\W\d_]*(?:(?:\w+ )?(?:(?:success|acceptance|completion|exit|done) criteria|validation checklist)|definition of done|done when)[\W_]*(?:\(.*\)[\W_]*)?$`)

// markCriteria finds the items that are under such a heading, right after such a label, or in an item that is one.
func markCriteria(lines []line) {
	under, labelled := 0, map[int]bool{}
	for _, l := range lines {
		switch {
		case l.kind == headingLine && (under == 0 || l.level <= under):
			if under, labelled[-1] = 0, false; criteria().MatchString(l.title()) {
				under = l.level
			}
		case l.kind == proseLine && strings.TrimSpace(l.text) != "":
			labelled[l.in] = criteria().MatchString(l.text)
		case l.kind == itemLine:
			l.item.criterion = under > 0 || labelled[l.in] || l.in >= 0 && lines[l.in].item.criterion ||
				!l.item.boxed && criteria().MatchString(l.item.title)
		}
	}
}
