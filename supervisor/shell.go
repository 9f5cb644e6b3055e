package supervisor

import (
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// DefaultShell runs scripts for which no other shell is named.
const DefaultShell = "/bin/sh"

// ShellArgs returns the arguments that do what shell -c script does; an empty
// shell means [DefaultShell].
//
// If the script is one simple command, no shell stays between us and its
// program. Debian's sh would, and would swallow signals meant for the program.
// Shells with start-up files and their own syntax, such as bash, step aside by
// themselves, and get the script unchanged.
func ShellArgs(script, shell string) []string {
	if shell == "" {
		shell = DefaultShell
	}
	if name := filepath.Base(shell); name != "sh" && name != "dash" {
		return []string{shell, "-c", script}
	}
	stmt, call := simpleCommand(script)
	if call == nil {
		return []string{shell, "-c", script}
	}
	args := literals(call.Args)
	if len(args) > 0 && slices.Contains(builtins, args[0]) {
		return []string{shell, "-c", script}
	}
	if len(args) == len(call.Args) && len(call.Assigns) == 0 && len(stmt.Redirs) == 0 {
		return args
	}
	program := call.Args[0].Pos().Offset()
	return []string{shell, "-c", script[:program] + "exec " + script[program:]}
}

// builtins are those of dash, and of bash when it is sh. Some exist as programs
// too, but behave differently there.
var builtins = strings.Fields(`. : [ [[ alias bg break builtin cd chdir command continue declare echo eval
	exec exit export false fc fg function getopts hash jobs kill let local printf pwd read readonly return
	set shift source test time times trap true type typeset ulimit umask unalias unset wait`)

// maxParsed bounds the parser's recursion. The kernel passes no longer argument to a shell.
const maxParsed = 128 << 10

func simpleCommand(script string) (*syntax.Stmt, *syntax.CallExpr) {
	if len(script) > maxParsed {
		return nil, nil
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX), syntax.KeepComments(true)).Parse(strings.NewReader(script), "")
	if err != nil || len(file.Stmts) != 1 || misread(script, file) {
		return nil, nil
	}
	stmt := file.Stmts[0]
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || stmt.Background || stmt.Negated || len(call.Args) == 0 {
		return nil, nil
	}
	return stmt, call
}

// misread knows where the parser parts from the shell: it takes a carriage
// return for a space, and lets a backslash continue the command past a comment.
func misread(script string, file *syntax.File) (found bool) {
	syntax.Walk(file, func(node syntax.Node) bool {
		if comment, ok := node.(*syntax.Comment); ok && comment.Pos().After(file.Stmts[0].Pos()) {
			line, _, _ := strings.Cut(script[comment.Pos().Offset():], "\n")
			found = found || strings.HasSuffix(line, `\`)
		}
		return true
	})
	return found || strings.Contains(script, "\r")
}

// literals returns the text of words, up to the first that the shell would expand.
func literals(words []*syntax.Word) []string {
	var texts []string
	for _, word := range words {
		text, ok := literal(word.Parts, `\*?[]{}~$`)
		if !ok {
			break
		}
		texts = append(texts, text)
	}
	return texts
}

func literal(parts []syntax.WordPart, special string) (string, bool) {
	var text strings.Builder
	for _, part := range parts {
		piece, ok := "", false
		switch part := part.(type) {
		case *syntax.Lit:
			piece, ok = part.Value, part.Value == "[" || !strings.ContainsAny(part.Value, special)
		case *syntax.SglQuoted:
			piece, ok = part.Value, true
		case *syntax.DblQuoted:
			piece, ok = literal(part.Parts, `\`)
		}
		if !ok {
			return "", false
		}
		text.WriteString(piece)
	}
	return text.String(), true
}
