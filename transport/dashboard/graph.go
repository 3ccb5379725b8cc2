package dashboard

import (
	"math/big"
	"slices"
	"strconv"

	"github.com/d2lang/dagro"

	"github.com/crewlatch/crewlatch/messages"
)

// The sizes of a drawing, in pixels.
const nodeWidth, nodeHeight, columnGap, rowGap = 190, 48, 56, 12

// maxNodes bounds a graph, and maxSteps its arrows, each of which counts once for every gap between columns that it crosses.
const maxNodes, maxSteps = 2000, 10_000

// graph has, for each node, the numbers of those that it comes after.
type graph struct {
	After [][]int `json:"after"`
}

// layout has the centres of a graph's nodes. Each stands to the right of all that it comes after.
type layout struct {
	Width      float64       `json:"width"`
	Height     float64       `json:"height"`
	NodeWidth  float64       `json:"node_width"`
	NodeHeight float64       `json:"node_height"`
	Nodes      []dagro.Point `json:"nodes"`
	Arrows     []arrow       `json:"arrows"`
}

// arrow leads from a node to one that waits for it. Through has a free lane in each column between the two.
type arrow struct {
	From    int           `json:"from"`
	To      int           `json:"to"`
	Through []dagro.Point `json:"through"`
}

var errLargeGraph = messages.Errorf(messages.TooLarge, "there are too many tasks and dependencies to draw; a filter narrows the graph")

// arrows leaves out those that a longer chain implies.
func (g graph) arrows() (all []arrow, err error) {
	// behind has a bit for each node that one comes after, directly or not.
	behind, column, open := make([]*big.Int, len(g.After)), make([]int, len(g.After)), make([]bool, len(g.After))
	var visit func(node int) bool
	visit = func(node int) bool {
		if node < 0 || node >= len(g.After) || open[node] {
			return false
		} else if behind[node] != nil {
			return true
		}
		set := new(big.Int)
		open[node] = true
		for _, before := range g.After[node] {
			if !visit(before) {
				return false
			}
			set.Or(set, behind[before])
			column[node] = max(column[node], column[before]+1)
		}
		for _, before := range g.After[node] {
			if set.Bit(before) == 0 {
				all = append(all, arrow{From: before, To: node, Through: []dagro.Point{}})
				set.SetBit(set, before, 1)
			}
		}
		behind[node], open[node] = set, false
		return true
	}
	for node := range g.After {
		if !visit(node) {
			return nil, messages.Errorf(messages.InvalidInput, "the graph has a cycle, or names a node that it does not have")
		}
	}
	steps := 0
	for _, a := range all {
		if steps += column[a.To] - column[a.From]; steps > maxSteps {
			return nil, errLargeGraph
		}
	}
	return all, nil
}

func (g graph) layOut() (l layout, err error) {
	if len(g.After) > maxNodes {
		return l, errLargeGraph
	}
	if l.Arrows, err = g.arrows(); err != nil {
		return l, err
	}
	in := dagro.LayoutInput{RankDir: "LR", RankSep: columnGap, NodeSep: rowGap, EdgeSep: rowGap}
	for node := range g.After {
		in.Nodes = append(in.Nodes, dagro.LayoutNode{ID: strconv.Itoa(node), Parent: -1, Width: nodeWidth, Height: nodeHeight})
	}
	for _, a := range l.Arrows {
		in.Edges = append(in.Edges, dagro.NewLayoutEdge(a.From, a.To))
	}
	var out dagro.LayoutOutput
	if err := dagro.LayoutTyped(&in, &out); err != nil {
		return l, messages.Errorf(messages.InvalidInput, "the graph cannot be drawn: %v", err)
	}
	l.Width, l.Height, l.NodeWidth, l.NodeHeight = out.Width, out.Height, nodeWidth, nodeHeight
	for _, node := range out.Nodes {
		l.Nodes = append(l.Nodes, dagro.Point{X: node.X, Y: node.Y})
	}
	for i, edge := range out.Edges {
		// Between its ends, a route has by turns a point in a gap and one in a column.
		for pair := range slices.Chunk(edge.Points[1:len(edge.Points)-2], 2) {
			l.Arrows[i].Through = append(l.Arrows[i].Through, pair[1])
		}
	}
	return l, nil
}
