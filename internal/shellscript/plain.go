package shellscript

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// PlainCalls returns the text of each simple command in a line that a host's permission rules can name exactly: one with no
// expansion, wildcard, redirection or change of directory. For any other command it returns nil.
func PlainCalls(command string) (calls []string) {
	file, err := parse(command)
	if err != nil || strings.ContainsAny(strings.TrimSpace(command), "\n\\$`*?[](){},<>~#!") {
		return nil
	}
	plain := true
	syntax.Walk(file, func(node syntax.Node) bool {
		if s, is := node.(*syntax.Stmt); is {
			switch c := s.Cmd.(type) {
			case *syntax.BinaryCmd:
			case *syntax.CallExpr:
				calls = append(calls, command[c.Pos().Offset():c.End().Offset()])
				plain = plain && !s.Background && len(c.Args) > 0 && c.Args[0].Lit() != "cd"
			default:
				plain = false
			}
		}
		return plain
	})
	if !plain {
		return nil
	}
	return calls
}

// Quote returns a text as one word of a command.
func Quote(text string) string {
	word, _ := syntax.Quote(text, syntax.LangBash) // Only a NUL byte cannot be quoted, and no path has one.
	return word
}
