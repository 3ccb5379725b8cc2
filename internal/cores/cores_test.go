package cores

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheProcessIsWideWhileAnyJobIs(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	defer func() { state.all = 0 }()
	t.Setenv("GOMAXPROCS", "3")
	Narrow()
	Widen()()
	assert.Equal(t, 3, runtime.GOMAXPROCS(0), "the user's setting stands")

	t.Setenv("GOMAXPROCS", "")
	Narrow()
	assert.Equal(t, 1, runtime.GOMAXPROCS(0))
	first, second := Widen(), Widen()
	first()
	assert.Equal(t, 3, runtime.GOMAXPROCS(0))
	second()
	assert.Equal(t, 1, runtime.GOMAXPROCS(0))
}
