package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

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

func describeTool(page *strings.Builder, tool listedTool) {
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
}

func TestReleaseDocsListTheTools(t *testing.T) {
	w := newWorld(t)
	var page strings.Builder
	section := func(title string, args ...string) {
		fmt.Fprintf(&page, "\n## %s\n", title)
		for _, tool := range listing(t, w, args...) {
			describeTool(&page, tool)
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
			names = append(names, "`--"+f.Name+"`")
		}
		use := strings.TrimPrefix(cmd.Parent().CommandPath()+" "+cmd.Use, "crewlatch ")
		fmt.Fprintf(&page, "| `%s` | %s | %s |\n", strings.ReplaceAll(use, "|", `\|`), markdown.Replace(cmd.Short), strings.Join(names, " "))
	})
	checkPage(t, "commands.md", page.String())
}
