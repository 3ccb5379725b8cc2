package hooks

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOneMachineCannotCrowdOutAnother(t *testing.T) {
	watches, busy, quiet, now := recent[watch]{}, machine{"t", "busy"}, machine{"t", "quiet"}, time.Now()
	watches.put(scopedID{quiet, "c"}, watch{woken: 7})
	for i := range 3 * maxRemembered {
		watches.put(scopedID{busy, fmt.Sprint(i)}, watch{woken: 1, at: now.Add(time.Duration(i))})
	}
	assert.LessOrEqual(t, len(watches[busy]), maxRemembered)
	assert.EqualValues(t, 1, watches.get(scopedID{busy, fmt.Sprint(3*maxRemembered - 1)}).woken)
	assert.EqualValues(t, 7, watches.get(scopedID{quiet, "c"}).woken)
}
