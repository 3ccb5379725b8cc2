package shellscript

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyACommandThatARuleCanNameIsPlain(t *testing.T) {
	assert.Equal(t, []string{"go vet ./...", "CI=1 go test -run 'A B' ./..."}, PlainCalls("go vet ./... && CI=1 go test -run 'A B' ./..."))
	for _, command := range []string{"node --test test/*.js", "sh $t", "cd web && npm test", "make a,b", "if true; then make; fi", "make >log", "a\nb", "serve & make"} {
		assert.Nil(t, PlainCalls(command), command)
	}
}
