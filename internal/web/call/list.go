package call

// List is the response that holds one page of items. Next is null on the last page.
type List[T any] struct {
	Items []T     `json:"items"`
	Next  *string `json:"next"`
}

// NewList makes a page. next is "" for the last page.
func NewList[T any](items []T, next string) List[T] {
	list := List[T]{Items: items}
	if items == nil {
		list.Items = []T{}
	}
	if next != "" {
		list.Next = &next
	}
	return list
}
