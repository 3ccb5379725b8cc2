package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/unicode/norm"

	"github.com/crewlatch/crewlatch/messages"
)

// maxSlips is how many letters a suggested name may differ by, once case, accents' forms and kinds of space are set aside.
const maxSlips = 2

// Spell writes each byte of a path that is not UTF-8 as \xNN, since JSON cannot carry it. The file tools take that spelling.
func Spell(path string) string {
	if utf8.ValidString(path) {
		return path
	}
	var out strings.Builder
	for i, r := range path {
		if _, size := utf8.DecodeRuneInString(path[i:]); r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&out, `\x%02x`, path[i])
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

var spelledByte = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\\x[89a-f][0-9a-f]`) })

// unspell undoes Spell for an absolute path, unless a file has that very name.
func unspell(path string) string {
	if !strings.Contains(path, `\x`) {
		return path
	}
	if _, err := os.Lstat(path); err == nil {
		return path
	}
	return spelledByte().ReplaceAllStringFunc(path, func(spelled string) string {
		b, _ := strconv.ParseUint(spelled[2:], 16, 8)
		return string([]byte{byte(b)})
	})
}

// explainNamed is explain for a path that the caller typed. For one that does not exist it suggests a near one that the policy allows.
func (r *Reader) explainNamed(source messages.Source, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return explain(source.Named, err)
	}
	near := "."
	for part := range strings.SplitSeq(source.Path, "/") {
		entries, _ := r.list(messages.Source{Path: near})
		name := nearestName(part, entries)
		if name == "" {
			return explain(source.Named, err)
		}
		near = join(near, name)
	}
	if near == source.Path {
		return explain(source.Named, err)
	}
	// The escapes show what the eye cannot tell apart, and are valid in JSON.
	escaped := ""
	if plain := strconv.QuoteToASCII(Spell(near)); plain != quote(near) && !strings.Contains(plain, `\U`) {
		escaped = ", in JSON " + plain
	}
	return messages.Errorf(messages.NotFound, "%s does not exist; did you mean %s%s?", quote(source.Named), quote(near), escaped)
}

func nearestName(typed string, entries []Entry) (best string) {
	plain := func(name string) string { return strings.ToLower(norm.NFKC.String(name)) }
	wanted := plain(typed)
	least := min(maxSlips, utf8.RuneCountInString(wanted)/4) + 1
	for _, entry := range entries {
		if entry.Name == typed {
			return typed
		}
		if distance := levenshtein.ComputeDistance(wanted, plain(entry.Name)); distance < least {
			best, least = entry.Name, distance
		}
	}
	return best
}
