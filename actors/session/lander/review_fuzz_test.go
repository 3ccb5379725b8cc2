package lander

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func FuzzOnlyAReviewersLastLineIsItsAnswer(f *testing.F) {
	f.Add(answerLine + ` {"verdict": "approve"}`)
	f.Fuzz(func(t *testing.T, said string) {
		if approved, findings, err := parseAnswer(said); err == nil {
			assert.Contains(t, said, answerLine)
			assert.True(t, approved || len(findings) > 0)
		}
		approved, _, err := parseAnswer(said + "\nThat is all.")
		assert.False(t, approved)
		assert.Error(t, err)
	})
}
