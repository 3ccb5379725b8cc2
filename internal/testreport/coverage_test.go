package testreport

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	goProfile = "mode: set\nm/a.go:3.20,4.11 1 1\nm/a.go:4.11,6.3 1 0\n"
	lcovTrace = "TN:\r\nSF:a.js\r\nFN:1,f\r\nFNDA:0,f\r\nDA:1,1\r\nDA:2,0\r\nDA:5,10\r\nend_of_record\r\n"
)

func TestAFunctionsFirstLineIsRunOnlyIfTheFunctionIs(t *testing.T) {
	c := Coverage{}
	c.AddGo([]byte(goProfile))
	c.AddLCOV([]byte(lcovTrace))
	run, unrun := Line{Hit: true, InFunction: true}, Line{InFunction: true}
	assert.Equal(t, Coverage{"m/a.go": {3: run, 4: run, 5: unrun, 6: unrun}, "a.js": {1: unrun, 2: {}, 5: {Hit: true}}}, c)
}

func FuzzCoverageGrowsWithItsInputAlone(f *testing.F) {
	f.Add([]byte(goProfile + lcovTrace))
	f.Fuzz(func(t *testing.T, data []byte) {
		c := Coverage{}
		c.AddGo(data)
		c.AddLCOV(data)
		for _, lines := range c {
			assert.LessOrEqual(t, len(lines), len(data)*maxBlock)
		}
	})
}
