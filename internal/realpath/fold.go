package realpath

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// Fold makes equal the spellings that a file system without case takes for one name.
func Fold(name string) string { return strings.ToLower(strings.ToUpper(norm.NFC.String(name))) }

// Folded applies Fold to those names in a result of Of whose directory ignores case, as by default on macOS.
func Folded(path string) string { return folded(path, os.Lstat) }

// folded tries each name in another case. A name that cannot tell, as one that does not exist yet, goes by the directory above.
func folded(path string, lstat func(string) (fs.FileInfo, error)) string {
	given, result, caseless, exists := "/", "/", false, true
	for name := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		other := strings.ToUpper(name)
		if other == name {
			other = strings.ToLower(name)
		}
		if exists && other != name {
			own, err := lstat(filepath.Join(given, name))
			if exists = err == nil; exists {
				twin, err := lstat(filepath.Join(given, other))
				caseless = err == nil && os.SameFile(own, twin)
			}
		}
		if given = filepath.Join(given, name); caseless {
			name = Fold(name)
		}
		result = filepath.Join(result, name)
	}
	return result
}
