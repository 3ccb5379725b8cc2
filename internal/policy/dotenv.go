package policy

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/crewlatch/crewlatch/internal/textfile"
)

const (
	// leastSecret is the length below which a value could as well be a word in the code.
	leastSecret = 12
	// maxDotenvBytes of each file are read.
	maxDotenvBytes = 1 << 20
)

// DotenvSecrets returns the secrets in the .env files among those that a checkout ignores. A place may have been given a copy of those.
func DotenvSecrets(checkout string, ignored []string) (secrets []string) {
	for _, name := range ignored {
		if base := path.Base(name); !strings.HasPrefix(base, ".env") && path.Ext(base) != ".env" {
			continue
		}
		name = filepath.Join(checkout, name)
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() { // A password manager may serve it through a pipe.
			continue
		}
		if file, err := os.Open(name); err == nil {
			text, _ := io.ReadAll(io.LimitReader(textfile.Marked(file), maxDotenvBytes))
			secrets = append(secrets, secretValues(string(text))...)
			_ = file.Close()
		}
	}
	return secrets
}

// IsLocalDotenv reports whether a file is named like one with real secrets, and not like a template or a test's settings.
func IsLocalDotenv(name string) bool {
	kind, found := strings.CutPrefix(path.Base(name), ".env")
	return found && (kind == "" || kind == ".prod" || kind == ".production" || strings.HasSuffix(kind, ".local"))
}

// secretValues returns the values of variables that are named as secrets, and the passwords in addresses.
func secretValues(text string) (values []string) {
	assignment := regexp.MustCompile(`(?m)(?:^|\r)[ \t]*(?:export +)?(\w+)[ \t]*=[ \t]*(?:"([^"\r\n]*)|'([^'\r\n]*)|([^\r\n#]*))`)
	named, password := regexp.MustCompile(`(?i)(SECRET|TOKEN|PASS|PASSWORD|PASSWD|PWD|KEY|KEY_BASE|CREDENTIALS?)$`), regexp.MustCompile(`://[^:/@]*:([^/@]+)@`)
	for _, match := range assignment.FindAllStringSubmatch(text, -1) {
		name, value := match[1], strings.TrimSpace(match[2]+match[3]+match[4])
		if address := password.FindStringSubmatch(value); address != nil {
			value = address[1]
		} else if !named.MatchString(name) || strings.Contains(name, "PUBLIC") || strings.Contains(name, "PUBLISHABLE") {
			continue
		}
		if len(value) >= leastSecret && !strings.ContainsAny(value[:1], "$/~.") { // Those refer to a variable or a file.
			values = append(values, value)
		}
	}
	return values
}
