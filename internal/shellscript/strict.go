// Package shellscript reads a gate's shell command: it makes it strict, and finds the programs that it calls.
package shellscript

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// stagesPassed follows each pipeline of a strict script. 141 is death by SIGPIPE, which a stage gets when a later one has read enough.
const (
	stagesPassed = `crewlatch_stages() { local s; for s; do case $s in 0|141) ;; *) return "$s";; esac; done; }` + "\n"
	checkStages  = `crewlatch_stages "${PIPESTATUS[@]}"`
)

func parse(command string) (*syntax.File, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err == nil {
		syntax.Walk(file, func(node syntax.Node) bool {
			if f, ok := node.(*syntax.FuncDecl); ok && f.Name == nil { // The parser lets `() true` through.
				err = fmt.Errorf("%s: a function needs a name", f.Pos())
			}
			return err == nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("the command is no valid bash: %w", err)
	}
	return file, nil
}

func statement(text string) *syntax.Stmt {
	file, _ := parse(text) // The texts are constants.
	return file.Stmts[0]
}

// Strict returns a script that fails as soon as any of the command's lines or pipeline stages does. bash's own errexit
// would miss `a && b` on a line that is not the last, and pipefail would fail `yes | head`. A condition, and the left side of ||, may fail.
func Strict(command string) (string, error) {
	file, err := parse(command)
	if err != nil {
		return "", err
	}
	if !hides(file.Stmts) {
		return command, nil
	}
	tightenAll(file.Stmts, true)
	var out strings.Builder
	out.WriteString(stagesPassed)
	err = syntax.NewPrinter().Print(&out, file)
	return out.String(), err
}

// tightenAll leaves the status of a list's last line to whoever runs the list.
func tightenAll(list []*syntax.Stmt, lastCounts bool) {
	for i, s := range list {
		guard := isGuard(s)
		switch tighten(s); {
		case s.Background || lastCounts && i == len(list)-1:
		case guard:
			guarded := s.Cmd.(*syntax.BinaryCmd).Y
			*guarded = syntax.Stmt{Cmd: &syntax.Block{Stmts: []*syntax.Stmt{orExit(*guarded)}}}
		default:
			*s = *orExit(*s)
		}
	}
}

func orExit(line syntax.Stmt) *syntax.Stmt {
	return &syntax.Stmt{Cmd: &syntax.BinaryCmd{Op: syntax.OrStmt, X: &line, Y: statement("exit")}}
}

func tighten(s *syntax.Stmt) {
	switch c := s.Cmd.(type) {
	case *syntax.BinaryCmd:
		// A list on the left of || must not end the script, but a pipeline there must tell of its stages.
		if _, joined := c.X.Cmd.(*syntax.BinaryCmd); c.Op == syntax.AndStmt || c.Op == syntax.OrStmt && joined {
			tighten(c.X)
		}
		if !isPipe(c) {
			tighten(c.Y)
			return
		}
		tightenStages(s)
		s.Cmd = &syntax.Block{Stmts: []*syntax.Stmt{{Cmd: c}, statement(checkStages)}}
	case *syntax.Subshell:
		tightenAll(c.Stmts, true)
	case *syntax.Block:
		tightenAll(c.Stmts, true)
	case *syntax.IfClause:
		for ; c != nil; c = c.Else {
			tightenAll(c.Then, true)
		}
	case *syntax.ForClause:
		tightenAll(c.Do, false)
	case *syntax.WhileClause:
		tightenAll(c.Do, false)
	case *syntax.CaseClause:
		for _, item := range c.Items {
			tightenAll(item.Stmts, true)
		}
	case *syntax.TimeClause:
		if c.Stmt != nil {
			tighten(c.Stmt)
		}
	}
}

func tightenStages(s *syntax.Stmt) {
	if c, ok := s.Cmd.(*syntax.BinaryCmd); ok && isPipe(c) {
		tightenStages(c.X)
		tightenStages(c.Y)
	} else {
		tighten(s)
	}
}

func isPipe(c *syntax.BinaryCmd) bool { return c.Op == syntax.Pipe || c.Op == syntax.PipeAll }

// isGuard holds for a line like `[ -f .env ] && . .env`, which is an if.
func isGuard(s *syntax.Stmt) bool {
	c, ok := s.Cmd.(*syntax.BinaryCmd)
	if !ok || c.Op != syntax.AndStmt {
		return false
	}
	switch first := c.X.Cmd.(type) {
	case *syntax.TestClause:
		return true
	case *syntax.CallExpr:
		return len(first.Args) > 0 && slices.Contains([]string{"[", "test"}, first.Args[0].Lit())
	default:
		return false
	}
}

// hides reports whether a list is more than simple commands that && and || join.
func hides(list []*syntax.Stmt) bool {
	if len(list) != 1 {
		return len(list) > 1
	}
	switch c := list[0].Cmd.(type) {
	case *syntax.CallExpr:
		return false
	case *syntax.BinaryCmd:
		return isPipe(c) || hides([]*syntax.Stmt{c.X}) || hides([]*syntax.Stmt{c.Y})
	default:
		return true
	}
}

// Calls returns the words of each simple command. A word that is not plain text is empty.
func Calls(command string) (calls [][]string) {
	file, err := parse(command)
	if err != nil {
		return nil
	}
	functions := map[string]bool{}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.FuncDecl:
			functions[n.Name.Value] = true
		case *syntax.CallExpr:
			var words []string
			for _, word := range n.Args {
				words = append(words, word.Lit())
			}
			if len(words) > 0 && !functions[words[0]] {
				calls = append(calls, words)
			}
		}
		return true
	})
	return calls
}
