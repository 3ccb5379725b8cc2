package taskfile

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// Stores hold tasks whose Source release 0.2.0 made from a part of their title. These expressions, and fold, are
// part of that format.
const (
	formerPrefix = "md-"
	formerNames  = `after|depends on|depends|needs|requires|blocked by|priority|paths?|gate|id|key|blocked`
)

var (
	formerLabel      = pattern(`^\**(?:([A-Za-z]{0,5}-?\d+(?:\.\d+)*)[.:)]?|([\w-]+):)\**:?\s+`)
	formerAttributes = pattern(`(?i)\s*(?:[(\[](?:(?:(?:` + formerNames + `)\s*:|(after|needs)\s|(?:depends on|blocked by)\s)[^()\[\]]*|P[0-4])[)\]]` +
		`|(?:^|\s)[-–—]?\s*(?:after|depends on|blocked by)\s*:[^()\[\]]*$)`)
)

func formerWords(title string) string { return fold(formerLabel().ReplaceAllString(title, "$2 ")) }

func formerSource(identity string, nth int) string {
	sum := sha256.Sum256(fmt.Append(nil, identity, nth))
	return fmt.Sprintf("%s%x", formerPrefix, sum[:8])
}

// IsFormer reports whether a stored task that has one of former's sources is that task. Titles that differ only in
// their first word, as "IPv4 support" and "IPv6 support", had one source. A title that differs more has been edited.
func IsFormer(former messages.FormerTask, stored messages.Task) bool {
	return oneLine(stored.Title) == oneLine(former.Title) ||
		strings.HasPrefix(stored.Source, formerPrefix) && formerWords(stored.Title) != formerWords(former.Title)
}
