package replay

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func TestResponsesStayWithinTheirBounds(t *testing.T) {
	var c responses
	keep := func(id any, size int) { c.keep(sized{&Response{ID: fmt.Sprint(id)}, size}) }
	for i := range messages.MaxCachedResponses {
		keep(i, 1)
	}
	require.NotNil(t, c.find("0"))
	keep("one more", 1)
	require.Len(t, c.byID, messages.MaxCachedResponses)
	require.Nil(t, c.find("1"), "the least recently used goes")

	keep("large", messages.MaxCachedBytes-2)
	require.Len(t, c.byID, 3)
	require.NotNil(t, c.find("0"))
	keep("large", messages.MaxCachedBytes+1)
	require.Nil(t, c.find("large"))
	require.Equal(t, 2, c.bytes)
}
