// Package nearest finds the names that a mistyped one was probably meant to be.
package nearest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// longest bounds the part of a name that is compared.
const longest = 256

// Names returns up to n of the known names, the closest to name first.
func Names(name string, known []string, n int) []string {
	name = strings.ToLower(name[:min(len(name), longest)])
	distance := make(map[string]int, len(known))
	for _, k := range known {
		distance[k] = levenshtein.ComputeDistance(name, strings.ToLower(k))
	}
	sorted := slices.SortedFunc(slices.Values(known), func(a, b string) int {
		return cmp.Or(cmp.Compare(distance[a], distance[b]), cmp.Compare(a, b))
	})
	return sorted[:min(n, len(sorted))]
}
