package jobs

import "sync"

// A mailbox runs messages in order, one at a time. Its goroutine lives only while
// there are some, as thousands of idle stacks would be most of a daemon's memory.
// Its senders bound it: each waits for its message, or has at most one under way.
type mailbox struct {
	mu       sync.Mutex
	messages []func()
	awake    bool
}

// send never blocks.
func (m *mailbox) send(message func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.awake {
		m.messages = append(m.messages, message)
		return
	}
	m.awake = true
	go func() {
		for ; message != nil; message = m.next() {
			message()
		}
	}()
}

func (m *mailbox) next() (message func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.awake = len(m.messages) > 0; !m.awake {
		m.messages = nil
		return nil
	}
	message, m.messages[0], m.messages = m.messages[0], nil, m.messages[1:]
	return message
}
