package policy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

func policyOf(t *testing.T, file string) *Policy {
	t.Helper()
	project, err := settings.Decode[settings.Project](settings.ProjectFile, []byte(file))
	require.NoError(t, err)
	return New(project.Policy, messages.PolicyOptions{})
}

// The secrets are made up, and are put together here so that no scanner takes them for real.
func TestMask(t *testing.T) {
	fill := func(n int) string { return strings.Repeat("Q7", n/2) }
	const begin, end = "-----BEGIN RSA PRIVATE" + " KEY-----", "-----END RSA PRIVATE" + " KEY-----"
	p := policyOf(t, `policy.redact = ['password=(?P<secret>\S+)', '(ACME|CORP)-\d+', '^pin \d+$', 'act', '(?s)<<.*?>>']`)
	for text, want := range map[string]string{
		"key clk_" + strings.Repeat("a7", 24):                                                    "key #",
		"join crewlatch://hub:7420/" + strings.Repeat("0f", 32) + "/" + strings.Repeat("a7", 24): "join crewlatch://hub:7420/" + strings.Repeat("0f", 32) + "/#",
		"id AKIA" + fill(16) + ".":                                                               "id #.",
		"aws_secret_access_key = " + fill(40):                                                    "aws_secret_access_key = #",
		"https://x:ghp_" + fill(36) + "@forge":                                                   "https://x:#@forge",
		"\x1b[1;31mglpat-" + fill(20) + "\x1b[0m":                                                "\x1b[1;31m#\x1b[0m",
		`"a\ngithub_pat_` + fill(82) + `"`:                                                       `"a\n#"`,
		"AIza" + fill(34) + "x sk-ant-" + fill(90):                                               "# #",
		begin + "\n" + fill(64) + "\r\n" + fill(64) + "\nQQ==\n" + end:                           begin + "\n#\r\n#\n#\n" + end,
		`"` + begin + `\n` + fill(64) + `\n` + fill(8) + `\n` + end + `"`:                        `"` + begin + `\n#\n#\n` + end + `"`,
		begin + "\n" + fill(70) + "\n" + fill(10):                                                begin + "\n#\n#",
		fill(64) + "\n" + fill(20) + "\n" + end:                                                  "#\n#\n" + end,
		"a\r\npin 1234\r\nb":                                                                     "a\r\n#\r\nb",
		"\x1b[01;31m\x1b[Kghp_\x1b[m\x1b[K" + fill(36) + "\n":                                    "\x1b[01;31m\x1b[K#\n",
		begin + `\n` + fill(30) + `\/x` + fill(32) + `\nQQ==\n` + end:                            begin + `\n#\n#\n` + end,
		`secretAccessKey: "` + fill(40) + `"`:                                                    `secretAccessKey: "#"`,
		"key CORP-1234.":                                                                         "key #.",
		"password=hunter2 <<a\nb>> c":                                                            "password=# #\n c",
	} {
		want = strings.ReplaceAll(want, "#", Redacted)
		require.Equal(t, want, p.Mask(text))
		require.Equal(t, want, p.Mask(want), "masking twice")
	}
	for _, code := range []string{
		`if token == "" { secret := os.Getenv("AWS_SECRET_ACCESS_KEY") }`, `aws_secret_access_key = var.secret`, "task-" + fill(48), "ghp_xxx",
		`const first, last = "` + begin + `", "` + end + `"`, "sha256 " + fill(64),
		"-----BEGIN CERTIFICATE-----\n" + fill(64) + "\n-----END CERTIFICATE-----\n" + begin,
	} {
		require.Equal(t, code, p.Mask(code))
	}
}

func TestMaskJSON(t *testing.T) {
	p := policyOf(t, `policy.redact = ['x']`)
	const data = `{"x":"x","n":1e400,"rows":[{"output":"\"x\\"},{"output":["a","x"]}]}`
	masked, _ := p.MaskJSON([]byte(data), []string{"output"})
	require.Equal(t, `{"x":"x","n":1e400,"rows":[{"output":"\"[redacted]\\"},{"output":["a","[redacted]"]}]}`, string(masked))
}

func TestATableProtects(t *testing.T) {
	for file, want := range map[string]bool{"": false, `name = "x"`: false, "[policy]": true, "[policy.roles.a]": true} {
		require.Equal(t, want, policyOf(t, file).Protected, file)
	}
}

func TestAnAbsoluteEntryDenies(t *testing.T) {
	p := policyOf(t, `policy.deny_paths = ['/srv/App/keys/', '/srv/App2/a']`).At("/srv/App")
	for name, want := range map[string]bool{"keys/k": true, "d/keys/k": false, "a": false} {
		require.Equal(t, want, p.DeniesPath(name, false), name)
	}
}

func TestTheLastLineOfACutKeyIsMasked(t *testing.T) {
	const begin, end = "-----BEGIN PRIVATE KEY-----\n", "-----END PRIVATE KEY-----\n"
	full, p := strings.Repeat("Ab1+", 16)+"\n", New(nil, messages.PolicyOptions{})
	for text, want := range map[string]string{
		"Zx9/QQ==\n" + end: Redacted + "\n" + end,
		"[… 900 bytes left out …]\nZx9/QQ==\n" + end:           "[… 900 bytes left out …]\n" + Redacted + "\n" + end,
		begin + full + "Zx9/QQ==\nand then other words\n":      begin + Redacted + "\n" + Redacted + "\nand then other words\n",
		begin + full + "Zx9\n[… 900 bytes left out …]\nmore\n": begin + Redacted + "\n" + Redacted + "\n[… 900 bytes left out …]\nmore\n",
		begin + full + "other words\n":                         begin + Redacted + "\nother words\n",
		"const last = `" + end:                                 "const last = `" + end,
	} {
		require.Equal(t, want, p.Mask(text))
	}
}

func TestAForgesTokenIsKnownByItsValue(t *testing.T) {
	token, commit := strings.Repeat("a7", 20), strings.Repeat("0f", 20)
	t.Setenv("GITEA_TOKEN", token+"\n")
	t.Setenv("GH_TOKEN", "none")
	require.Equal(t, "none "+Redacted+" "+commit+" "+Redacted, policyOf(t, "").Mask("none "+token+" "+commit+" "+token))
	require.Equal(t, []string{token}, Secrets(commit+" "+token))
}
