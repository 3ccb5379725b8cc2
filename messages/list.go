package messages

// List is a slice for a struct that was released as comparable. The struct holds a pointer to it, so programs can
// still use == on that struct. In JSON it is a plain array.
type List[T any] []T

// ListOf returns nil for no items.
func ListOf[T any](items []T) *List[T] {
	if len(items) == 0 {
		return nil
	}
	return new(List[T](items))
}

// Items may be called on nil.
func (l *List[T]) Items() []T {
	if l == nil {
		return nil
	}
	return *l
}
