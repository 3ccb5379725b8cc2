package dashboard

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/messages"
)

func leadsTo(after [][]int, from, to int) bool {
	return slices.ContainsFunc(after[to], func(before int) bool { return before == from || leadsTo(after, from, before) })
}

func TestNoArrowPassesBehindATask(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 16).Draw(t, "tasks")
		g, drawn := graph{make([][]int, n)}, make([][]int, n)
		for node := range n - 1 {
			g.After[node] = rapid.SliceOfN(rapid.IntRange(node+1, n-1), 0, 3).Draw(t, "after")
		}
		l, err := g.layOut()
		require.NoError(t, err)
		for _, a := range l.Arrows {
			drawn[a.To] = append(drawn[a.To], a.From)
			x := l.Nodes[a.From].X + nodeWidth + columnGap
			for _, lane := range a.Through {
				require.InDelta(t, x, lane.X, 1)
				for _, node := range l.Nodes {
					require.False(t, math.Abs(node.X-lane.X) < nodeWidth/2 && math.Abs(node.Y-lane.Y) <= nodeHeight/2)
				}
				x += nodeWidth + columnGap
			}
			require.InDelta(t, x, l.Nodes[a.To].X, 1, "it has a lane in each column")
		}
		for to := range n {
			for from := range n {
				require.Equal(t, leadsTo(g.After, from, to), leadsTo(drawn, from, to))
				implied := slices.ContainsFunc(drawn[to], func(other int) bool { return leadsTo(drawn, from, other) })
				require.False(t, implied && slices.Contains(drawn[to], from))
			}
		}
	})
}

func TestAGraphThatCannotBeDrawnIsRefused(t *testing.T) {
	var dense [][]int
	for node := range 220 {
		if dense = append(dense, nil); node >= 110 {
			for before := range 110 {
				dense[node] = append(dense[node], before)
			}
		}
	}
	for code, graphs := range map[messages.Code][][][]int{
		messages.InvalidInput: {nil, {{0}}, {{1}, {0}}, {{-1}}, {{1}}},
		messages.TooLarge:     {make([][]int, maxNodes+1), dense},
	} {
		for _, after := range graphs {
			_, err := graph{after}.layOut()
			require.Equal(t, code, messages.CodeOf(err))
		}
	}
}
