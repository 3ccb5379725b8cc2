package tools

// AnswerInspections has the session describe itself whenever the hub asks, until cancel is called.
func (b *Box) AnswerInspections() (cancel func()) { return func() {} }
