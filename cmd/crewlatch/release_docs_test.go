package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// generatedFrom is the line of a page below which all is generated.
const generatedFrom = "<!-- The rest is generated: " + updateHint + ". -->\n"

func checkPage(t *testing.T, name, generated string) {
	path := "../../docs/" + name
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	written, old, found := strings.Cut(string(page), generatedFrom)
	require.True(t, found)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(written+generatedFrom+generated), 0o644))
		return
	}
	require.Equal(t, generated, old, updateHint)
}

var markdown = strings.NewReplacer("|", `\|`, "<", "&lt;", "*", `\*`)

// resultKeys returns the JSON keys of what a tool returns, from the method of the Go API that calls it.
func resultKeys(t *testing.T, tool string) (keys []string) {
	owner, name := reflect.TypeFor[*crewlatch.Session](), cmp.Or(map[string]string{"retrieve": "retrieve_original"}[tool], tool)
	if short, found := strings.CutPrefix(tool, "representative_"); found {
		owner, name = reflect.TypeFor[*crewlatch.Representative](), short
	}
	for method := range owner.Methods() {
		if !strings.EqualFold(method.Name, strings.ReplaceAll(name, "_", "")) {
			continue
		}
		for _, field := range reflect.VisibleFields(method.Type.Out(0)) {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "-" && !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	require.NotEmpty(t, keys, "the Go API has no method for %s", tool)
	return keys
}

func describeTool(t *testing.T, page *strings.Builder, tool listedTool) {
	hints, said := tool.Annotations, ""
	switch {
	case hints.ReadOnlyHint:
		said = " Read-only."
	case hints.DestructiveHint == nil:
		said = " May delete or overwrite."
	}
	fmt.Fprintf(page, "\n### `%s`\n\n%s%s\n", tool.Name, markdown.Replace(tool.Description), said)
	header := "\n| Argument | Type | |\n|---|---|---|\n"
	tool.InputSchema.each("", func(name string, argument schema, required bool) {
		if name == "idempotency_key" {
			return
		}
		notes := []string{map[bool]string{true: "required"}[required], strings.Join(argument.Enum, ", "), argument.Description}
		if argument.Default != nil {
			notes = append(notes, "default "+string(argument.Default))
		}
		notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
		fmt.Fprintf(page, "%s| `%s` | %s | %s |\n", header, name, argument.typeName(), markdown.Replace(strings.Join(notes, "; ")))
		header = ""
	})
	fmt.Fprintf(page, "\nReturns `%s`.\n", strings.Join(resultKeys(t, tool.Name), "`, `"))
}

func TestReleaseDocsListTheTools(t *testing.T) {
	w := newWorld(t)
	var page strings.Builder
	section := func(title string, args ...string) {
		fmt.Fprintf(&page, "\n## %s\n", title)
		for _, tool := range listing(t, w, args...) {
			describeTool(t, &page, tool)
		}
	}
	for _, set := range tools.Toolsets {
		section(fmt.Sprintf("[%s](%[1]s.md)", set.Name), "serve", "--toolsets", set.Name)
	}
	section("[representative](representative.md)", "representative", "serve")
	checkPage(t, "tools.md", page.String())
}

func TestReleaseDocsListTheCommands(t *testing.T) {
	var page strings.Builder
	page.WriteString("\n| Command | Does | Flags |\n|---|---|---|\n")
	eachListed(func(cmd *cobra.Command, flags []*pflag.Flag) {
		if cmd.HasSubCommands() && !cmd.HasAvailableLocalFlags() {
			return
		}
		var names []string
		for _, f := range flags {
			if f.Name != "agent" && f.Name != "json" { // The page's introduction has these.
				names = append(names, "`--"+f.Name+"`")
			}
		}
		use := strings.TrimPrefix(cmd.Parent().CommandPath()+" "+cmd.Use, "crewlatch ")
		fmt.Fprintf(&page, "| `%s` | %s | %s |\n", strings.ReplaceAll(use, "|", `\|`), markdown.Replace(cmd.Short), strings.Join(names, " "))
	})
	checkPage(t, "commands.md", page.String())
}

// settingsComments returns what the comments on the fields of package settings say after the field's name, by the field's tag.
func settingsComments(t *testing.T) map[string]string {
	comments := map[string]string{}
	for _, path := range value[[]string](t)(filepath.Glob("../../internal/settings/*.go")) {
		file := value[*ast.File](t)(parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments))
		for node := range ast.Preorder(file) {
			if field, ok := node.(*ast.Field); ok && field.Tag != nil && field.Doc != nil {
				tag := strings.Trim(field.Tag.Value, "`")
				require.NotContains(t, comments, tag, "two tables have this key")
				comments[tag] = strings.Join(strings.Fields(field.Doc.Text())[1:], " ")
			}
		}
	}
	return comments
}

func TestReleaseDocsListEverySetting(t *testing.T) {
	comments, listed := settingsComments(t), map[string]bool{}
	var page strings.Builder
	var describe func(title, prefix string, table reflect.Type)
	describe = func(title, prefix string, table reflect.Type) {
		fmt.Fprintf(&page, "\n%s\n\n", title)
		var tables []func()
		var repeated []string
		keys, fields := settings.Fields(table)
		for i, field := range fields {
			key, inner, tag := prefix+keys[i], field.Type, string(field.Tag)
			switch inner.Kind() {
			case reflect.Map:
				key, inner = key+".NAME", inner.Elem()
			case reflect.Pointer:
				inner = inner.Elem()
			}
			switch {
			case settings.Expected(inner) == "a table":
				tables = append(tables, func() { describe("### `["+key+"]`", key+".", inner) })
			case listed[tag]:
				repeated = append(repeated, keys[i])
			default:
				require.NotEmpty(t, comments[tag], "the field of %s needs a comment for users", key)
				fmt.Fprintf(&page, "- `%s` (%s) %s\n", keys[i], settings.Expected(field.Type), comments[tag])
				listed[tag] = true
			}
		}
		if len(repeated) > 0 {
			fmt.Fprintf(&page, "It takes `%s`, as above.\n", strings.Join(repeated, "`, `"))
		}
		for _, next := range tables {
			next()
		}
	}
	describe("## "+settings.ProjectFile, "", reflect.TypeFor[settings.Project]())
	describe("## "+settings.MachineFile, "", reflect.TypeFor[settings.Machine]())
	checkPage(t, "settings.md", page.String())
}
