// Package realpath gives a file one name, however it is reached and whether or not it exists.
package realpath

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// maxLinks ends a loop of symbolic links.
const maxLinks = 255

// Of resolves an absolute path as the kernel would, a ".." after the link
// before it. It follows a dangling link, and keeps the names that do not exist.
func Of(path string) (string, error) {
	resolved, rest := "/", path
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		target, err := os.Readlink(next)
		if err != nil {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return "", fmt.Errorf("%s leads through a loop of symbolic links", path)
		}
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved, nil
}
