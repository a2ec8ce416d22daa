package auth

import "sync"

// cache holds what was derived from managed entries, by their names. A reader checks that a value is not outdated.
// The zero value is ready to use.
type cache[T any] struct {
	mu     sync.Mutex
	values map[string]*T
}

func (c *cache[T]) get(name string) *T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.values[name]
}

func (c *cache[T]) put(name string, value *T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil {
		c.values = map[string]*T{}
	}
	c.values[name] = value
}

func (c *cache[T]) delete(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.values, name)
}

func (c *cache[T]) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values = nil
}
