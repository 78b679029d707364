package placement

import "container/heap"

// minHeap is container/heap with types.
type minHeap[T interface{ Before(T) bool }] []T

func (h *minHeap[T]) push(item T) { heap.Push(h, item) }
func (h *minHeap[T]) pop() T      { return heap.Pop(h).(T) }

func (h *minHeap[T]) Len() int           { return len(*h) }
func (h *minHeap[T]) Less(i, k int) bool { return (*h)[i].Before((*h)[k]) }
func (h *minHeap[T]) Swap(i, k int)      { (*h)[i], (*h)[k] = (*h)[k], (*h)[i] }
func (h *minHeap[T]) Push(item any)      { *h = append(*h, item.(T)) }

func (h *minHeap[T]) Pop() any {
	last := len(*h) - 1
	item := (*h)[last]
	clear((*h)[last:])
	*h = (*h)[:last]
	return item
}
