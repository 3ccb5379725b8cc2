package session

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"
)

const maxHostWord = 12

var animals = strings.Fields(`ant bat bear bee boar calf carp cat clam cod colt crab crane crow deer dove duck eel elk
	finch fox frog gecko goat goose gull hare hawk heron ibis jay kiwi koala lark lion llama lynx mink mole moose moth
	newt orca otter owl panda perch pike puma quail raven robin seal shrew sloth stoat swan tern tiger toad trout
	whale wolf wren`)

// defaultName makes a name such as "claude-otter42" from the client's name and a seed.
func defaultName(client, seed string) string {
	words := strings.FieldsFunc(strings.ToLower(client), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	var host []rune
	if len(words) > 0 {
		host = []rune(words[0])
	}
	sum := sha256.Sum256([]byte(client + "\x00" + seed))
	return fmt.Sprintf("%s-%s%02d", cmp.Or(string(host[:min(len(host), maxHostWord)]), "agent"), animals[int(sum[0])%len(animals)], sum[1]%100)
}
