package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"go/constant"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
)

var update = flag.Bool("update", false, "add what is new to testdata/release, and rewrite the generated pages")

const (
	releaseDir = "testdata/release"
	updateHint = "run `go test ./cmd/crewlatch -run Release -update`"
	module     = "github.com/crewlatch/crewlatch"
)

// holdTo compares features, one to a line, with those that were released. -update only ever adds.
func holdTo(t *testing.T, name string, now []string) {
	path := filepath.Join(releaseDir, name)
	data, _ := os.ReadFile(path) // Without the file all is new.
	released := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
	without := func(all, known []string) []string {
		known = slices.Sorted(slices.Values(known))
		return slices.DeleteFunc(slices.Clone(all), func(line string) bool {
			_, found := slices.BinarySearch(known, line)
			return found
		})
	}
	assert.Empty(t, strings.Join(without(released, now), "\n"), "programs written against a release rely on these")
	if *update {
		all := slices.Compact(slices.Sorted(slices.Values(append(released, now...))))
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644))
		return
	}
	assert.Empty(t, strings.Join(without(now, released), "\n"), "these are new; "+updateHint)
}

// schema is as much of JSON Schema as the tools use.
type schema struct {
	Type        string
	Description string
	Default     json.RawMessage
	Enum        []string
	Required    []string
	Items       *schema
	Properties  map[string]schema
}

type listedTool struct {
	Name, Description string
	InputSchema       schema
	Annotations       struct {
		ReadOnlyHint, IdempotentHint   bool
		DestructiveHint, OpenWorldHint *bool
	}
}

// listing returns what the binary lists when started with these arguments.
func listing(t *testing.T, w *rig.World, args ...string) []listedTool {
	s, err := w.Start(w.Command(args...))
	require.NoError(t, err)
	require.NoError(t, s.Initialize("release"))
	raw, err := s.Request("tools/list", struct{}{}).Wait()
	require.NoError(t, err)
	var list struct{ Tools []listedTool }
	require.NoError(t, json.Unmarshal(raw, &list))
	require.NotEmpty(t, list.Tools)
	return list.Tools
}

// each visits the arguments below s by name, the required ones first.
func (s schema) each(prefix string, visit func(name string, argument schema, required bool)) {
	rank := func(name string) int { return map[bool]int{false: 1}[slices.Contains(s.Required, name)] }
	for _, name := range slices.SortedFunc(maps.Keys(s.Properties), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) }) {
		argument := s.Properties[name]
		visit(prefix+name, argument, rank(name) == 0)
		if argument.each(prefix+name+".", visit); argument.Items != nil {
			argument.Items.each(prefix+name+"[].", visit)
		}
	}
}

func (s schema) typeName() string {
	if s.Items != nil {
		return s.Items.typeName() + "[]"
	}
	return cmp.Or(s.Type, "any")
}

func TestReleasedToolsKeepTheirSchemas(t *testing.T) {
	w := newWorld(t)
	released, _ := os.ReadFile(filepath.Join(releaseDir, "tools.txt"))
	var features []string
	for _, tool := range append(listing(t, w, "serve"), listing(t, w, "representative", "serve")...) {
		var required []string
		tool.InputSchema.each("", func(name string, argument schema, needed bool) {
			if features = append(features, fmt.Sprint(tool.Name, " takes ", name, " ", argument.typeName())); needed {
				required = append(required, name)
			}
			for _, value := range argument.Enum {
				features = append(features, fmt.Sprint(tool.Name, " takes ", name, " = ", value))
			}
			if argument.Default != nil {
				features = append(features, fmt.Sprintf("%s defaults %s to %s", tool.Name, name, argument.Default))
			}
		})
		features = append(features, fmt.Sprint(tool.Name, " requires ", required))
		// A call that gives what a release required stays valid if the tool now requires less.
		for line := range strings.Lines(string(released)) {
			was, found := strings.CutPrefix(strings.TrimSpace(line), tool.Name+" requires ")
			if found && !slices.ContainsFunc(required, func(name string) bool { return !slices.Contains(strings.Fields(strings.Trim(was, "[]")), name) }) {
				features = append(features, strings.TrimSpace(line))
			}
		}
	}
	holdTo(t, "tools.txt", features)
}

// eachListed visits the commands that `--help` shows, with their own flags.
func eachListed(visit func(cmd *cobra.Command, flags []*pflag.Flag)) {
	root := &cobra.Command{Use: "crewlatch"}
	root.AddCommand(commands()...)
	eachCommand(root, func(cmd *cobra.Command) {
		var flags []*pflag.Flag
		collect := func(f *pflag.Flag) {
			if !f.Hidden {
				flags = append(flags, f)
			}
		}
		cmd.InheritedFlags().VisitAll(collect)
		if cmd.LocalFlags().VisitAll(collect); cmd != root && !cmd.Hidden {
			visit(cmd, flags)
		}
	})
}

func TestReleasedCommandsKeepTheirFlags(t *testing.T) {
	var features []string
	eachListed(func(cmd *cobra.Command, flags []*pflag.Flag) {
		features = append(features, cmd.CommandPath())
		for _, f := range flags {
			features = append(features, fmt.Sprint(cmd.CommandPath(), " --", f.Name, " ", f.Value.Type()))
		}
	})
	holdTo(t, "commands.txt", features)
}

// unpromised is exported for the command line alone, or holds what passes between a session and the hub.
var unpromised = []string{"Session.Checks", "System.Hook", "GateRun"}

// goAPI collects the exported features of the root package, and of the module's other types that it hands out.
type goAPI struct {
	features []string
	seen     map[*types.TypeName]bool
}

func (api *goAPI) add(parts ...string) { api.features = append(api.features, strings.Join(parts, " ")) }

// spell writes a type without its parameters' names, which no caller depends on.
func (api *goAPI) spell(typ types.Type) string {
	list := func(tuple *types.Tuple) string {
		var spelled []string
		for v := range tuple.Variables() {
			spelled = append(spelled, api.spell(v.Type()))
		}
		return "(" + strings.Join(spelled, ", ") + ")"
	}
	switch typ := typ.(type) {
	case *types.Signature:
		return "func" + list(typ.Params()) + map[bool]string{true: "..."}[typ.Variadic()] + strings.TrimSuffix(" "+list(typ.Results()), " ()")
	case *types.Named:
		api.describe(typ.Origin().Obj())
	case *types.Alias:
		api.spell(types.Unalias(typ))
	case interface{ Elem() types.Type }:
		api.spell(typ.Elem())
	}
	return types.TypeString(typ, (*types.Package).Name)
}

func (api *goAPI) describe(object *types.TypeName) {
	if object.Pkg() == nil || !strings.HasPrefix(object.Pkg().Path(), module) || api.seen[object] || slices.Contains(unpromised, object.Name()) {
		return
	}
	api.seen[object] = true
	name := object.Pkg().Name() + "." + object.Name()
	if object.IsAlias() {
		api.add("type", name, "=", api.spell(types.Unalias(object.Type())))
		return
	}
	switch under := object.Type().Underlying().(type) {
	case *types.Struct:
		api.add("type", name, "struct")
		for i := range under.NumFields() {
			if field := under.Field(i); field.Exported() {
				key, _, _ := strings.Cut(reflect.StructTag(under.Tag(i)).Get("json"), ",")
				api.add("field", name+"."+field.Name(), api.spell(field.Type())+strings.TrimSuffix(" json:"+key, " json:"))
			}
		}
	default:
		api.add("type", name, api.spell(under))
	}
	for method := range object.Type().(*types.Named).Methods() {
		if method.Exported() && !slices.Contains(unpromised, object.Name()+"."+method.Name()) {
			api.add("method", name+"."+method.Name(), api.spell(method.Type()))
		}
	}
}

// Of package messages, the promise covers the types that the root package takes or returns, their constants, and the errors.
// The JSON keys in this snapshot are also those of the tools' results.
func TestReleasedGoAPIStays(t *testing.T) {
	t.Parallel()
	load := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		list := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path)
		list.Env = append(os.Environ(), "CGO_ENABLED=0") // As the binary is built, so that nothing is compiled again.
		file, err := list.Output()
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(file)))
	})
	api := goAPI{seen: map[*types.TypeName]bool{}}
	for _, path := range []string{module, module + "/messages"} {
		pkg, err := load.Import(path)
		require.NoError(t, err)
		if failure, ok := pkg.Scope().Lookup("Error").(*types.TypeName); ok {
			api.describe(failure)
		}
		for _, name := range slices.DeleteFunc(pkg.Scope().Names(), func(name string) bool { return !token.IsExported(name) }) {
			full := pkg.Name() + "." + name
			object := pkg.Scope().Lookup(name)
			named, _ := object.Type().(*types.Named)
			if _, isConst := object.(*types.Const); path != module && !slices.Contains([]string{"CodeOf", "NewRecords"}, name) && (!isConst || named == nil || !api.seen[named.Obj()]) {
				continue
			}
			switch object := object.(type) {
			case *types.TypeName:
				api.describe(object)
			case *types.Const:
				if api.add("const", full, api.spell(object.Type())); object.Val().Kind() == constant.String { // A limit may grow.
					api.add("const", full, "=", object.Val().ExactString())
				}
			default:
				api.add("value", full, api.spell(object.Type()))
			}
		}
	}
	holdTo(t, "go-api.txt", api.features)
}
