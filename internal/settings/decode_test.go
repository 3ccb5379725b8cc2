package settings

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var mistakes = map[string]string{
	"name = 5":                                     `f:1: name must be a string, not a whole number`,
	"\n[name]":                                     `f:2: name must be a string, not a table`,
	"land = true":                                  `f:1: land must be a table, not true or false`,
	"[[land]]":                                     `f:1: land must be a table, not a list of tables in [[double brackets]]`,
	"[land]\ngate = 1.5":                           `f:2: land.gate must be a string or a list of strings, not a decimal number`,
	"[land]\ngate = ['a', ['b']]":                  `f:2: land.gate must be a string or a list of strings, not a list with anything else`,
	"[land]\n\ntarget = ['main']":                  `f:3: land.target must be a string, not a list`,
	"[land.gate.x]":                                `f:1: land.gate must be a string or a list of strings, not a table`,
	"[gates]\ncommand = 'make'":                    `f:2: gates.command must be a table, not a string`,
	"[gates.'a.b']\non_stop = 'yes'":               `f:2: gates."a.b".on_stop must be true or false, not a string`,
	"[gates.t]\nprotect = 'Makefile'":              `f:2: gates.t.protect must be a list of strings, not a string`,
	"#\ngates = {t = {timeout = 600}}":             `f:2: gates.t.timeout must be a string, not a whole number`,
	"[gates.t]\ncomand = 'make'":                   `f:2: unknown key "comand"; the nearest known key is "command"`,
	"[policy.roles.r]\nredact = [{Regexp = 1}]":    `f:2: policy.roles.r.redact must be a list of strings, not a list with anything else`,
	"[land]\non_stop = true":                       `, or it belongs under [gates.NAME]`,
	"[locks]\nacross_worktrees = 'no'":             `f:2: across_worktrees must be "warn" or "deny", not "no"`,
	"[gates.t]\ncommand = go test\non_stop = true": `; gates.t.command must be a string, and a string stands in "quotes"`,
	"[gates.t]\non_stop = yes":                     `; gates.t.on_stop must be true or false`,
}

func TestAnErrorNamesTheLineTheKeyAndWhatWasExpected(t *testing.T) {
	for file, want := range mistakes {
		for _, saved := range []string{file, "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n")} {
			_, err := Decode[Project]("f", []byte(saved))
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestAWrongValueIsPlacedAtItsKeyOrItsTable(t *testing.T) {
	for file, want := range map[string]string{
		"[land]\ngate = 'a'\n\nstyle = 'rebase'": `f:4: [land] has style = "rebase"; write "merge" or "squash"`,
		"Name = 'x'\n[land]\ntarget = 'main'":    `f:2: [land] needs gate = `,
	} {
		project, err := Decode[Project]("f", []byte(file))
		require.NoError(t, err)
		assert.ErrorContains(t, project.CheckLand("f"), want)
	}
}

func FuzzNoErrorSpeaksOfGoTypes(f *testing.F) {
	for file := range mistakes {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		_, err := Decode[Project]("f", []byte(file))
		for _, word := range []string{"settings.", "struct", "cannot decode", "cannot store"} {
			if err != nil && !strings.Contains(file, word) {
				assert.NotContains(t, err.Error(), word)
			}
		}
	})
}
