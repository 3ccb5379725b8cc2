package tools

import "context"

var entityTools = []*Tool{}

// generated returns the generated tools. It never fails.
func (b *Box) generated(context.Context) []*Tool { return nil }

// findGenerated returns a generated tool, or nil for a name that cannot be one.
func (b *Box) findGenerated(context.Context, string) (*Tool, error) { return nil, nil }

// OnListChanged calls fn, which must not block, whenever List has changed, until cancel is called.
func (b *Box) OnListChanged(func()) (cancel func()) { return func() {} }
